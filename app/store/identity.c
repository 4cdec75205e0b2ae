#include "store/identity.h"

#include <stdio.h>

bool identity_parse(const char *text, struct identity *identity)
{
    return text && sscanf(text, "%16[0-9a-f] %15[a-z-] %7[a-z]", identity->fingerprint,
                          identity->flow, identity->tunnels) == 3;
}

struct short_text identity_text(const struct identity *identity)
{
    struct short_text out;
    snprintf(out.text, sizeof out.text, "%s %s %s", identity->fingerprint, identity->flow,
             identity->tunnels);
    return out;
}

struct identity identity_of_run(const struct run_info *info)
{
    struct identity identity;
    snprintf(identity.fingerprint, sizeof identity.fingerprint, "%.16s", info->fingerprint.text);
    snprintf(identity.flow, sizeof identity.flow, "%s", flow_kind_name(info->method->rules.kind));
    snprintf(identity.tunnels, sizeof identity.tunnels, "%s",
             tunnel_mode_name(info->method->rules.inner));
    return identity;
}

bool identities_match(const struct identity *one, const char *one_name,
                      const struct identity *other, const char *other_name, struct error *error)
{
    if (strcmp(one->fingerprint, other->fingerprint) == 0)
        return true;
    if (strcmp(one->flow, other->flow) != 0 || strcmp(one->tunnels, other->tunnels) != 0)
        return fail(error,
                    "%s counts with --flow %s --tunnels %s, but %s with --flow %s --tunnels %s. "
                    "Sketches merge only if these are the same, and so is the --key-file",
                    one_name, one->flow, one->tunnels, other_name, other->flow, other->tunnels);
    return fail(error,
                "%s (fingerprint %s) has another key than %s (%s), so a merge would count each "
                "flow twice. To share a key, copy one key file (from 'hllmon keygen') to every "
                "sensor and pass it with --key-file",
                one_name, one->fingerprint, other_name, other->fingerprint);
}
