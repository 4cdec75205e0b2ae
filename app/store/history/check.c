/* What can be told of a history without changing it. */
#include <errno.h>
#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

#include "store/history/database.h"
#include "store/history/history.h"

/* SQLite keeps its log beside the file. */
static bool check_folder(const char *path, struct error *error)
{
    char *real_path = realpath(path, NULL), *copy = real_path ? real_path : text_of("%s", path);
    bool is_writable = access(dirname(copy), W_OK | X_OK) == 0 ||
                       fail(error, "cannot write in the folder of %s: %s", path, strerror(errno));
    free(copy);
    return is_writable;
}

bool history_check(const char *path, struct identity identity, struct error *error)
{
    struct stat status;
    if (!check_folder(path, error))
        return false;
    if (stat(path, &status) != 0)
        return errno == ENOENT || fail(error, "%s: %s", path, strerror(errno));
    if (access(path, W_OK) != 0)
        return fail(error, "cannot write %s: %s", path, strerror(errno));
    if (S_ISREG(status.st_mode) && status.st_size == 0)
        return true;

    struct database database;
    struct identity stored;
    if (!database_open(&database, path, false, error))
        return false;
    bool is_usable = database_read_method(&database, &stored, &(unsigned){0})
                         ? identity_adopt(&identity, &stored, path, error)
                         : fail(error, "%s", database.error.text);
    database_close(&database);
    return is_usable;
}

bool history_needs_its_key(const char *path)
{
    struct database database;
    struct identity identity;
    if (!database_open(&database, path, false, &(struct error){""}))
        return false;
    bool needs = database_read_method(&database, &identity, &(unsigned){0}) &&
                 *identity_fingerprint(&identity);
    database_close(&database);
    return needs;
}
