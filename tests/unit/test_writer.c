#include "report/writer.h"
#include "unit.h"

static void assert_writes(void (*write)(struct writer *), enum syntax syntax, const char *expected)
{
    struct buffer out = {0};
    write(&(struct writer){.out = &out, .syntax = syntax});
    buffer_add_byte(&out, '\0');
    CU_ASSERT_STRING_EQUAL(out.bytes, expected);
    buffer_release(&out);
}

static void write_every_kind(struct writer *writer)
{
    open_object(writer, NULL);
    write_absent(writer, "absent");
    write_word(writer, "word", "total");
    open_list(writer, "list");
    open_object(writer, NULL);
    write_number(writer, "inner", 1);
    write_absent(writer, "inner_absent");
    close_object(writer);
    open_list(writer, NULL);
    close_list(writer);
    write_word(writer, NULL, NULL);
    close_list(writer);
    write_null(writer, "null");
    write_text(writer, "text", "a,b");
    write_boolean(writer, "boolean", true);
    write_real(writer, "real", 0.5);
    close_object(writer);
}

static void json_nests(void)
{
    assert_writes(write_every_kind, SYNTAX_JSON,
                  "{\"word\":\"total\",\"list\":[{\"inner\":1},[],null],\"null\":null,"
                  "\"text\":\"a,b\",\"boolean\":true,\"real\":0.5}");
}

static void csv_has_a_cell_for_each_name(void)
{
    assert_writes(write_every_kind, SYNTAX_CSV_HEADER, "absent,word,null,boolean,real");
    assert_writes(write_every_kind, SYNTAX_CSV, ",total,,true,0.5");
}

static void write_numbers(struct writer *writer)
{
    open_list(writer, NULL);
    write_number(writer, NULL, 0);
    write_number(writer, NULL, 1000);
    write_number(writer, NULL, UINT64_MAX);
    write_real(writer, NULL, 2);
    write_real(writer, NULL, 0.1 + 0.2);
    write_real(writer, NULL, 1e15);
    close_list(writer);
}

static void integers_fit_64_signed_bits_and_reals_look_real(void)
{
    assert_writes(write_numbers, SYNTAX_JSON, "[0,1000,9223372036854775807,2.0,0.3,1e+15]");
}

static void write_texts(struct writer *writer)
{
    open_list(writer, NULL);
    write_text(writer, NULL, "\"\\\u00e9");
    write_text(writer, NULL, "</script>");
    write_text(writer, NULL, "\033\n\xff");
    write_text(writer, NULL, "");
    write_text(writer, NULL, NULL);
    close_list(writer);
}

static void any_text_stays_text(void)
{
    assert_writes(write_texts, SYNTAX_JSON,
                  "[\"\\\"\\\\\u00e9\",\"\\u003c/script>\",\"???\",\"\",null]");
}

CU_TestInfo tests[] = {
    TEST(json_nests),
    TEST(csv_has_a_cell_for_each_name),
    TEST(integers_fit_64_signed_bits_and_reals_look_real),
    TEST(any_text_stays_text),
    CU_TEST_INFO_NULL,
};
