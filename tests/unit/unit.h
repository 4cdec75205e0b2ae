/* What the unit tests share. Each file defines `tests`, and is linked with main.c. */
#ifndef TESTS_UNIT_H
#define TESTS_UNIT_H

#include <CUnit/Basic.h>
#include <math.h>
#include <stdint.h>

#include "base/basics.h"
#include "random.h"

/* It ends with CU_TEST_INFO_NULL. */
extern CU_TestInfo tests[];
#define TEST(function)                                                                             \
    {                                                                                              \
#function, function                                                                        \
    }

#endif
