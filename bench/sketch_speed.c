/* Prints the library's nanoseconds for adding an element and for merging two dense sketches. */
#include <hll.h>
#include <stdio.h>

#include "base/basics.h"
#include "base/nanos.h"

#define ELEMENTS 1000000
#define ELEMENT_SIZE 12
#define MERGES 10000

int main(void)
{
    static char elements[ELEMENTS][ELEMENT_SIZE + 1];
    struct hll *one = must(hll_new(14)), *other = must(hll_new(14));
    for (int i = 0; i < ELEMENTS; i++) {
        snprintf(elements[i], sizeof elements[i], "%0*d", ELEMENT_SIZE, i);
        hll_add_bytes(other, elements[i], ELEMENT_SIZE - 1);
    }

    nanos start = steady_clock();
    for (int i = 0; i < ELEMENTS; i++)
        hll_add_bytes(one, elements[i], ELEMENT_SIZE);
    nanos added = steady_clock();
    for (int i = 0; i < MERGES; i++)
        hll_merge(other, one);
    nanos merged = steady_clock();

    printf("%g %g %.0f\n", (double)(added - start) / ELEMENTS, (double)(merged - added) / MERGES,
           hll_estimate(one));
    hll_free(one);
    hll_free(other);
    return STATUS_OK;
}
