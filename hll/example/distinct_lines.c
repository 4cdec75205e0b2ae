/* Counts the distinct lines of standard input. */
#include <hll.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

int main(void)
{
    struct hll *sketch = hll_new(14);
    if (!sketch) {
        perror("hll_new");
        return EXIT_FAILURE;
    }

    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t length; (length = getline(&line, &capacity, stdin)) > 0;)
        hll_add_bytes(sketch, line, (size_t)length - (line[length - 1] == '\n'));

    struct hll_count count = hll_count(sketch);
    if (feof(stdin))
        printf("%" PRIu64 " (%" PRIu64 " to %" PRIu64 ")\n", count.value, count.low, count.high);
    else
        perror("standard input");
    free(line);
    hll_free(sketch);
    return feof(stdin) ? EXIT_SUCCESS : EXIT_FAILURE;
}
