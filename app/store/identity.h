/* Whether stored sketches may be merged. */
#ifndef STORE_IDENTITY_H
#define STORE_IDENTITY_H

#include "report/row.h"

/* Only the fingerprint decides; the rest is for messages. */
struct identity {
    char fingerprint[17];
    char flow[16];
    char tunnels[8];
};

struct identity identity_of_run(const struct run_info *info);

/* Reads "FINGERPRINT FLOW TUNNELS", which may come from anywhere. */
bool identity_parse(const char *text, struct identity *identity);
struct short_text identity_text(const struct identity *identity);

/* If they differ, the error says in what, and what to do. */
bool identities_match(const struct identity *one, const char *one_name,
                      const struct identity *other, const char *other_name, struct error *error);

#endif
