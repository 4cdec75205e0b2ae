#include <openssl/evp.h>

#include "base/basics.h"
#include "base/bytes.h"
#include "count/mac.h"

struct portable {
    struct mac mac;
    EVP_CIPHER_CTX *cipher;
    struct block states[MAC_COUNT_MAX];
};

static void require(int succeeded)
{
    if (!succeeded) {
        say("libcrypto offers no AES-128; check OpenSSL's configuration");
        _Exit(STATUS_FAILED);
    }
}

static void encrypt_in_place(struct portable *self, struct block *blocks, size_t count)
{
    int size = (int)(count * sizeof *blocks);
    require(EVP_EncryptUpdate(self->cipher, (uint8_t *)blocks, &size, (uint8_t *)blocks, size));
}

static struct block portable_encrypt(struct mac *mac, struct block plain)
{
    encrypt_in_place((struct portable *)mac, &plain, 1);
    return plain;
}

static struct block absorb(struct block state, const uint8_t *bytes, struct block mask)
{
    for (size_t i = 0; i < MAC_BLOCK_SIZE; i++)
        state.bytes[i] ^= bytes[i] & mask.bytes[i];
    return state;
}

/* The chains advance side by side, so that each call to the library does many blocks. */
static void portable_hash(struct mac *mac, const struct mac_plan *shared_plan, const void *records,
                          size_t count, uint64_t *hashes)
{
    struct portable *self = (struct portable *)mac;
    const struct mac_plan plan = *shared_plan; /* a copy stays in registers */

    for (size_t step = 0; step < plan.blocks; step++) {
        const uint8_t *bytes = (const uint8_t *)records + plan.offset + step * MAC_BLOCK_SIZE;
        for (size_t i = 0; i < count; i++, bytes += plan.stride)
            self->states[i] = absorb(step ? self->states[i] : plan.start, bytes, plan.mask);
        encrypt_in_place(self, self->states, count);
    }
    for (size_t i = 0; i < count; i++)
        hashes[i] = load_le64(&self->states[i]);
}

static void portable_free(struct mac *mac)
{
    EVP_CIPHER_CTX_free(((struct portable *)mac)->cipher);
    free(mac);
}

struct mac *mac_portable_new(const struct secret *secret)
{
    struct portable *self = allocate_aligned(sizeof *self);
    self->mac = (struct mac){portable_encrypt, portable_hash, portable_free};
    self->cipher = must(EVP_CIPHER_CTX_new());
    require(EVP_EncryptInit_ex(self->cipher, EVP_aes_128_ecb(), NULL, secret->bytes, NULL));
    return &self->mac;
}
