// The background worker, which is the server's one sender.
#pragma once

void worker_register(void);

__attribute__((visibility("default"))) void cmdstat_worker_main(Datum arg);
