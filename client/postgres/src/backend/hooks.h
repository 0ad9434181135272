// The server's hooks. Each calls the one that was installed before it.
#pragma once

void hooks_install(void);

// Called by `hooks_install`.
void executor_install(void);
void utility_install(void);
