/* Which requests the server answers, and who may read the history. */
#ifndef WEB_ACCESS_H
#define WEB_ACCESS_H

#include "web/clients.h"
#include "web/http.h"

/*
 * A site that the operator visits could point its own name at 127.0.0.1, and read the answers
 * through their browser. This holds if the request names a host that nobody else controls.
 */
bool names_local_host(struct MHD_Connection *connection);

/* `password` may be NULL. If the client may not read the history, `reply` says why. */
bool may_read_history(struct MHD_Connection *connection, const struct client *client,
                      const char *password, struct reply *reply);

#endif
