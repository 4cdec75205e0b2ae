#include <hll2007.h>

#include "unit.h"

/* Sixteen registers that all hold `rho`. */
static double estimate_with_all(unsigned rho)
{
    struct hll2007 *sketch = must(hll2007_new(4));
    for (uint32_t index = 0; index < 16; index++)
        hll2007_add(sketch, index << 28 | 0x10000000 >> rho);
    double estimate = hll2007_estimate(sketch);
    hll2007_free(sketch);
    return estimate;
}

static void registers_are_as_in_the_paper(void)
{
    struct hll2007 *sketch = must(hll2007_new(4));
    CU_ASSERT_EQUAL(hll2007_estimate(sketch), 0);
    hll2007_add(sketch, 0x502C0000);
    hll2007_add(sketch, 0x58000000);
    hll2007_add(sketch, 0x60000000);
    for (size_t index = 0; index < 16; index++)
        CU_ASSERT_EQUAL(hll2007_register(sketch, index), index == 5 ? 7 : index == 6 ? 29 : 0);
    CU_ASSERT_DOUBLE_EQUAL(hll2007_estimate(sketch), 16 * log(16.0 / 14), 1e-9);
    hll2007_free(sketch);
    CU_ASSERT(!hll2007_new(3) && !hll2007_new(17));
}

static void the_three_ranges(void)
{
    const double scale = 0.673 * 16;
    CU_ASSERT_DOUBLE_EQUAL(estimate_with_all(1), scale * 2, 1e-9); /* small, but no zeros */
    CU_ASSERT_DOUBLE_EQUAL(estimate_with_all(23), scale * 0x1p23, 1e-3);
    CU_ASSERT_DOUBLE_EQUAL(estimate_with_all(24), -0x1p32 * log(1 - scale / 256), 1e-3);
    CU_ASSERT(isnan(estimate_with_all(29)));
}

CU_TestInfo tests[] = {TEST(registers_are_as_in_the_paper), TEST(the_three_ranges),
                       CU_TEST_INFO_NULL};
