// Listens to what the server sends to its client.
#pragma once

void wire_install(void);
