#include "count/secret.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/basics.h"
#include "base/text.h"

struct secret secret_generate(void)
{
    struct secret secret;
    arc4random_buf(secret.bytes, sizeof secret.bytes);
    return secret;
}

static bool parse_secret(const char *text, size_t size, struct secret *secret)
{
    char digits[2 * sizeof secret->bytes + 1];
    int start = 0, end = 0;

    sscanf(text, BYTE_ORDER_MARK "%n", &start); /* as Notepad saves it */
    if (sscanf(text + start, " %32[0-9a-fA-F] %n", digits, &end) != 1 ||
        strlen(digits) != sizeof digits - 1 || (size_t)start + (size_t)end != size)
        return false;
    for (size_t i = 0; i < sizeof secret->bytes; i++)
        secret->bytes[i] =
            (uint8_t)strtoul((char[]){digits[2 * i], digits[2 * i + 1], 0}, NULL, 16);
    return true;
}

bool secret_read(const char *path, struct secret *secret, struct error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return fail(error, "key file %s: %s", path, strerror(errno));

    char text[256] = {0};
    size_t size = fread(text, 1, sizeof text - 1, file);
    int read_error = ferror(file) ? errno : 0;
    struct stat status;
    bool is_public = fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode) &&
                     status.st_mode & (S_IROTH | S_IRGRP);
    fclose(file);

    if (read_error)
        return fail(error, "key file %s: %s", path, strerror(read_error));
    if (!parse_secret(text, size, secret))
        return fail(error,
                    "key file %s: expected 32 hex digits in plain ASCII, as 'hllmon keygen' prints",
                    path);
    if (is_public)
        log_warning("warning: other users can read the key file %s; run chmod 600 on it", path);
    return true;
}

static void make_parent_folders(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

/* The key gets its name only when it is whole, and link refuses to replace another run's. */
static void create_key_file(char *path)
{
    make_parent_folders(path);
    char *draft = text_of("%s.XXXXXX", path);
    int file = mkstemp(draft);
    if (file >= 0) {
        struct secret secret = secret_generate();
        if (dprintf(file, "%s\n", hex_text(secret.bytes, sizeof secret.bytes).text) > 0 &&
            fsync(file) == 0 && link(draft, path) != 0 && errno != EEXIST)
            log_warning("cannot make the key file %s: %s", path, strerror(errno));
        close(file);
        unlink(draft);
    }
    free(draft);
}

bool secret_of_user(struct secret *secret, bool may_create, char **path, struct error *error)
{
    static const struct {
        const char *variable, *rest;
    } places[] = {
        {"STATE_DIRECTORY", "key"},
        {"XDG_STATE_HOME", "hllmon/key"},
        {"HOME", ".local/state/hllmon/key"},
    };

    bool has_missed = false;
    for (size_t i = 0; i < LENGTH(places); i++) {
        const char *folder = getenv(places[i].variable);
        if (!folder || !*folder)
            continue;
        *path = text_of("%s/%s", folder, places[i].rest);
        if (may_create && access(*path, F_OK) != 0)
            create_key_file(*path);
        if (access(*path, R_OK) == 0)
            return secret_read(*path, secret, error);
        if (!has_missed)
            error_set(error, "the key file %s is missing", *path);
        has_missed = true;
        free(*path);
    }
    *path = NULL;
    *secret = secret_generate();
    return may_create || !has_missed;
}
