#include "report/stdio_queue.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

struct text_item {
    struct queue_item item;
    char text[];
};

struct file_sink {
    struct sink sink;
    int file;
};

static enum delivery file_write(struct sink *sink, struct queue_item *const *items, size_t count,
                                size_t *taken, struct error *error)
{
    int file = ((struct file_sink *)sink)->file;
    if (count == 0)
        return DELIVERED;

    const struct text_item *piece = (struct text_item *)items[0];
    status_erase();
    for (size_t done = 0, size = piece->item.size - sizeof *piece; done < size;) {
        ssize_t written = write(file, piece->text + done, size - done);
        if (written >= 0) {
            done += (size_t)written;
        } else if (errno == EAGAIN) {
            poll(&(struct pollfd){.fd = file, .events = POLLOUT}, 1, -1);
        } else {
            if (errno != EPIPE)
                error_set(error, "cannot write the results: %s", strerror(errno));
            return ENDED;
        }
    }
    ++*taken;
    return DELIVERED;
}

static void leave_open(struct sink *sink)
{
    (void)sink;
}

struct queue *stdout_queue_open(bool may_wait)
{
    static struct file_sink out = {{"standard output", "row", file_write, leave_open},
                                   STDOUT_FILENO};
    return queue_open(&out.sink, may_wait ? MIB : 16 * MIB, may_wait);
}

bool queue_add_text(struct queue *queue, const char *text, size_t size)
{
    struct text_item *piece = must(malloc(sizeof *piece + size));
    piece->item = (struct queue_item){.size = sizeof *piece + size};
    memcpy(piece->text, text, size);
    return queue_add(queue, &piece->item);
}

static struct queue *log_queue;

static void add_to_log(const char *line)
{
    queue_add_text(log_queue, line, strlen(line));
}

void log_queue_open(void)
{
    static struct file_sink err = {{NULL, "message", file_write, leave_open}, STDERR_FILENO};
    log_queue = queue_open(&err.sink, MIB, false);
    log_redirect(add_to_log);
}

void log_queue_close(void)
{
    struct error nowhere_to_say;
    log_redirect(NULL);
    queue_close(log_queue, &nowhere_to_say);
}
