#include "store/history/folder_lock.h"

#include <fcntl.h>
#include <libgen.h>
#include <unistd.h>

#include "base/crc.h"
#include "store/history/schema.h"

#define CREATION 0 /* the claim that is held while the file is made */
#define CREATION_TIME_MAX (5 * SECOND)

struct folder_lock folder_lock_open(const char *history)
{
    char *path = realpath(history, NULL);
    path = path ? path : text_of("%s", history);
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;

    struct folder_lock lock = {.name_hash = crc32_add(0, name, strlen(name))};
    lock.folder = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    free(path);
    return lock;
}

static struct flock byte_of(const struct folder_lock *lock, uint64_t claim, short type)
{
    return (struct flock){
        .l_type = type, .l_start = (off_t)((claim >> 2) + lock->name_hash), .l_len = 1};
}

static void drop_claim(const struct folder_lock *lock, uint64_t claim)
{
    struct flock release = byte_of(lock, claim, F_UNLCK);
    fcntl(lock->folder, F_OFD_SETLK, &release);
}

/* A folder takes only shared locks, so each run takes one and then looks for another's. */
bool folder_lock_claim(const struct folder_lock *lock, uint64_t claim)
{
    struct flock ours = byte_of(lock, claim, F_RDLCK), theirs = byte_of(lock, claim, F_WRLCK);
    if (fcntl(lock->folder, F_OFD_SETLK, &ours) != 0 ||
        fcntl(lock->folder, F_OFD_GETLK, &theirs) != 0 || theirs.l_type == F_UNLCK)
        return true;
    drop_claim(lock, claim);
    return false;
}

bool folder_lock_create_history(const struct folder_lock *lock, const char *history,
                                struct error *error)
{
    for (nanos since = steady_clock(); !folder_lock_claim(lock, CREATION);) {
        if (steady_clock() - since > CREATION_TIME_MAX)
            return fail(error, "%s: another run takes too long to make it", history);
        nap(arc4random_uniform(10 * MILLISECOND));
    }
    bool is_made = schema_create(history, error);
    drop_claim(lock, CREATION);
    return is_made;
}
