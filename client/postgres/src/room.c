#include "postgres.h"

#include "room.h"

#define STEP 1024
#define MOST_KEPT (64 * 1024)

char *room_for(Room *room, size_t len) {
    if (unlikely(len >= room->size)) {
        size_t size = TYPEALIGN(STEP, len + 1);
        free(room->bytes);
        room->bytes = malloc(size);
        room->size = room->bytes ? size : 0;
    }
    return room->bytes;
}

bool room_keep(Room *room, Text *text) {
    if (text->len == 0) {
        *text = text_of("");
        return true;
    }
    char *copy = room_for(room, text->len);
    if (copy)
        text->ptr = memcpy(copy, text->ptr, text->len);
    return copy != NULL;
}

void room_trim(Room *room) {
    if (unlikely(room->size > MOST_KEPT))
        room_free(room);
}

void room_free(Room *room) {
    free(room->bytes);
    *room = (Room){0};
}
