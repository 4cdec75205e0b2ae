#include "live/schedule.h"
#include "unit.h"

#define INTERVAL (10 * SECOND)

/* The wall clock is `offset` ahead of the steady one. */
static struct moment at(nanos steady, nanos offset)
{
    return (struct moment){.wall = steady + offset, .steady = steady};
}

static bool cuts(struct schedule *schedule, struct moment now, nanos start, nanos end)
{
    struct cut cut;
    return schedule_cut(schedule, now, false, &cut) && cut.start == start && cut.end == end;
}

static void rows_end_on_boundaries_unless_stalled(void)
{
    struct cut cut;
    struct schedule schedule = schedule_begin(INTERVAL, 0, at(3 * SECOND, 0));
    CU_ASSERT_EQUAL(schedule_wait(&schedule, at(4 * SECOND, 0)), 6 * SECOND);
    CU_ASSERT_FALSE(schedule_cut(&schedule, at(9 * SECOND, 0), false, &cut));
    CU_ASSERT(cuts(&schedule, at(10 * SECOND + MILLISECOND, 0), 3 * SECOND, 10 * SECOND));
    CU_ASSERT(cuts(&schedule, at(47 * SECOND, 0), 10 * SECOND, 47 * SECOND));
    CU_ASSERT(cuts(&schedule, at(50 * SECOND, 0), 47 * SECOND, 50 * SECOND));
    CU_ASSERT(schedule_cut(&schedule, at(50 * SECOND, 0), true, &cut));
    CU_ASSERT(cut.is_last && cut.end > cut.start);
}

static void a_step_ends_the_row_by_the_old_clock(void)
{
    struct schedule schedule = schedule_begin(INTERVAL, 0, at(0, HOUR));
    CU_ASSERT(cuts(&schedule, at(4 * SECOND, 0), HOUR, HOUR + 4 * SECOND));
    CU_ASSERT(cuts(&schedule, at(10 * SECOND, 0), 4 * SECOND, 10 * SECOND));
    CU_ASSERT(cuts(&schedule, at(11 * SECOND, DAY), 10 * SECOND, 11 * SECOND));
    CU_ASSERT(cuts(&schedule, at(20 * SECOND, DAY), DAY + 11 * SECOND, DAY + 20 * SECOND));
}

static void the_duration_ignores_steps(void)
{
    struct cut cut;
    struct schedule schedule = schedule_begin(INTERVAL, 5 * SECOND, at(0, 0));
    CU_ASSERT(schedule_cut(&schedule, at(SECOND, DAY), false, &cut) && !cut.is_last);
    CU_ASSERT_EQUAL(schedule_wait(&schedule, at(SECOND, DAY)), 4 * SECOND);
    CU_ASSERT(schedule_cut(&schedule, at(5 * SECOND, DAY), false, &cut) && cut.is_last);
}

CU_TestInfo tests[] = {
    TEST(rows_end_on_boundaries_unless_stalled),
    TEST(a_step_ends_the_row_by_the_old_clock),
    TEST(the_duration_ignores_steps),
    CU_TEST_INFO_NULL,
};
