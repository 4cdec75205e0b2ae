#include <zstd.h>

#include "capture/decompress.h"
#include "unit.h"

/* While a pipe has nothing to give, its reader keeps calling the codec without input. */
static void zstd_outlasts_a_pause_at_any_byte(void)
{
    static const char text[] = "a capture that comes through a slow pipe";
    uint8_t packed[128], unpacked[128];
    size_t size = ZSTD_compress(packed, sizeof packed, text, sizeof text, 1);

    const struct codec *codec = codec_of(packed);
    void *state = codec->open();
    struct span in = {packed, 0}, out = {unpacked, sizeof unpacked};
    for (size_t left = size; left > 0; left--) {
        for (int call = 0; call < 100; call++)
            CU_ASSERT_EQUAL(codec->run(state, &in, &out), CODEC_MORE);
        in.size = 1;
        CU_ASSERT_EQUAL(codec->run(state, &in, &out), left > 1 ? CODEC_MORE : CODEC_ENDED);
    }
    CU_ASSERT_EQUAL(out.at - unpacked, sizeof text);
    CU_ASSERT_NSTRING_EQUAL((const char *)unpacked, text, sizeof text);
    codec->close(state);
}

CU_TestInfo tests[] = {
    TEST(zstd_outlasts_a_pause_at_any_byte),
    CU_TEST_INFO_NULL,
};
