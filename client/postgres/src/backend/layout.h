// Between two statements the server and the kernel push the hooks out of the processor's caches
// and branch tables, so a hook's cost is in the lines and jumps that it touches. These keep the
// path of an ordinary statement short, straight and in one place.
#pragma once

// Every statement calls it. All that it calls is inlined, unless that is APART or SELDOM.
#define EVERY_STATEMENT pg_attribute_hot __attribute__((flatten))

// Off that path, but common in some workloads.
#define APART pg_noinline __attribute__((flatten))

#define SELDOM pg_attribute_cold pg_noinline
