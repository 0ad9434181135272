// Attributes that keep the code of an ordinary statement short and contiguous. Between two
// statements the server and the kernel evict the hooks from the processor's caches and branch
// predictors, so a hook's cost depends on how many cache lines and jumps it touches.
#pragma once

// For a function that every statement calls. All that it calls is inlined, unless that is marked
// WARM_PATH or COLD_PATH.
#define HOT_PATH pg_attribute_hot __attribute__((flatten))

// For a function that an ordinary statement does not call, but some workloads call often.
#define WARM_PATH pg_noinline __attribute__((flatten))

// For errors and other rare cases.
#define COLD_PATH pg_attribute_cold pg_noinline

// A pointer that the compiler must keep in a register. An instruction that reaches a field through
// that is about half as long as one that has the field's own address.
#define IN_REGISTER(pointer)                                                                       \
    __extension__({                                                                                \
        __typeof__(&*(pointer)) held_ = (pointer);                                                 \
        __asm__("" : "+r"(held_));                                                                 \
        held_;                                                                                     \
    })

// For a variable that every statement touches. These lie side by side, in few cache lines.
#define HOT_DATA __attribute__((section(".data.hot")))
