/* Making and recognising a history file. */
#ifndef STORE_SCHEMA_H
#define STORE_SCHEMA_H

#include "base/message.h"

#define SCHEMA_VERSION 1

/* Does nothing if the file is there and not empty. It appears whole, and private to its owner. */
bool schema_create(const char *path, struct error *error);

/* Reads only the header, without SQLite, which might write to a database that it opens. */
bool schema_recognise(const char *path, struct error *error);

bool schema_check_version(const char *path, long long version, struct error *error);

#endif
