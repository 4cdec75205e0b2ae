/*
 * The program of Figure 3 in Flajolet, Fusy, Gandouet and Meunier, "HyperLogLog: the analysis of a
 * near-optimal cardinality estimation algorithm" (2007), as written: a 32-bit hash and m = 2^b
 * registers of 5 bits. It is here to compare with; hll.h is more accurate at every size.
 */
#ifndef HLL2007_H
#define HLL2007_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

struct hll2007;

/* For b from 4 to 16. Returns NULL with errno EINVAL or ENOMEM. */
struct hll2007 *hll2007_new(unsigned b);
void hll2007_free(struct hll2007 *sketch);

/* The first b bits choose a register, which keeps the position of the leftmost 1 in the rest. */
void hll2007_add(struct hll2007 *sketch, uint32_t hash);

unsigned hll2007_register(const struct hll2007 *sketch, size_t index);

/* NAN where the paper's correction is undefined: from a raw estimate of 2^32 on. */
double hll2007_estimate(const struct hll2007 *sketch);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
