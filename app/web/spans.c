#include "web/spans.h"

#define SPANS_MAX 1000

struct span_of_notice {
    const char *code;
    char *text;
    bool is_varied; /* the text is not that of every interval in it */
    nanos start, end;
};

/* Each port or sensor that these name gets its own span. Other texts differ only in a count. */
static bool names_its_subject(const char *code)
{
    return strcmp(code, "link-down") == 0 || strcmp(code, "missing-sensor") == 0;
}

static struct span_of_notice *span_to_extend(const struct spans *spans, const struct notice *notice)
{
    for (size_t i = spans->count; i-- > 0;) {
        struct span_of_notice *span = &spans->items[i];
        bool goes_on = span->end >= spans->last_row_end &&
                       (!names_its_subject(notice->code) || strcmp(span->text, notice->text) == 0);
        if (strcmp(span->code, notice->code) == 0 && (goes_on || spans->count >= SPANS_MAX))
            return span;
    }
    return NULL;
}

void spans_add(struct spans *spans, const struct row *interval)
{
    for (size_t i = 0; i < interval->notices.count; i++) {
        const struct notice *notice = &interval->notices.items[i];
        struct span_of_notice *span = span_to_extend(spans, notice);
        if (span) {
            span->is_varied |=
                span->end < spans->last_row_end || strcmp(span->text, notice->text) != 0;
            span->end = interval->end;
            continue;
        }
        spans->items = grow(spans->items, spans->count, sizeof *spans->items);
        spans->items[spans->count++] = (struct span_of_notice){
            notice->code, text_of("%s", notice->text), false, interval->start, interval->end};
    }
    spans->last_row_end = interval->end;
}

void spans_keep(struct spans *spans, nanos from, nanos to)
{
    size_t kept = 0;
    for (size_t i = 0; i < spans->count; i++) {
        struct span_of_notice span = spans->items[i];
        span.start = MAX(span.start, from);
        span.end = MIN(span.end, to);
        if (span.start < span.end)
            spans->items[kept++] = span;
        else
            free(span.text);
    }
    spans->count = kept;
}

void spans_release(struct spans *spans)
{
    spans_keep(spans, 0, 0);
    free(spans->items);
}

void write_spans(struct writer *writer, const struct spans *spans)
{
    open_list(writer, "spans");
    for (size_t i = 0; i < spans->count; i++) {
        const struct span_of_notice *span = &spans->items[i];
        char *text =
            text_of("%s%s", span->is_varied ? "in the first of these intervals, " : "", span->text);
        open_object(writer, NULL);
        write_word(writer, "code", span->code);
        write_text(writer, "text", text);
        write_number(writer, "start", (uint64_t)(span->start / MILLISECOND));
        write_number(writer, "end", (uint64_t)(span->end / MILLISECOND));
        close_object(writer);
        free(text);
    }
    close_list(writer);
}
