// The start and the end of a process's connection to a database.
#pragma once

// Lets processes that serve no client, such as autovacuum's, connect at their first commit.
void connection_install(void);

// Call it when a client has been authenticated.
void connection_begin(const char *database, const char *user);
