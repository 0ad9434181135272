// The cost of Parse messages, which is charged to the first run of the same text.
#pragma once

#include "cost.h"
#include "text.h"

// How many are kept.
extern unsigned parse_cost_count;

// There is room for eight, so it may take the place of an earlier one.
void parse_cost_keep(Text text, const EventCost *cost);

// Adds what was kept for this text to `cost`, and forgets it.
void parse_cost_charge(const char *text, EventCost *cost);
