// Observes the protocol messages that the server sends to its client, and passes them on.
#pragma once

void wire_install(void);
