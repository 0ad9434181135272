// Room for bytes that outlive the server's own copy. It raises no error.
#pragma once

#include "text.h"

typedef struct Room {
    char *bytes;
    size_t size;
} Room;

// At least `len` bytes, or NULL if memory has run out. What the room held is gone.
char *room_for(Room *room, size_t len);

// Points the text at a copy in the room. Returns false if memory has run out.
bool room_keep(Room *room, Text *text);

// Gives back the memory of a long text. That of ordinary ones is kept for the next.
void room_trim(Room *room);

void room_free(Room *room);
