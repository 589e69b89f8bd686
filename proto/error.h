/* The one error convention: a function that can fail returns false and fills a struct error with
 * a reason and text. Each caller may put its own context in front of the text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "welford.pb-c.h"

typedef Welford__Reason reason_t;

#define REASON(name) WELFORD__REASON__##name
#define REASON_COUNT (REASON(TLS_FAILED) + 1)
#define REASON_NAME_SIZE 32

struct error {
    reason_t reason;
    char text[768];
};

void error_format(struct error *error, reason_t reason, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void error_prefix(struct error *error, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* These macros call the two functions above and evaluate to false, for `return error_set(...)`.
 * They are macros so that the static analyser can see the result. */
#define error_set(...) (error_format(__VA_ARGS__), false)
#define error_wrap(...) (error_prefix(__VA_ARGS__), false)

/* Writes the reason in lower case, as "not_finite", or "reason_N" for a reason from a later
 * version. Returns `name`. */
const char *reason_name(reason_t reason, char name[REASON_NAME_SIZE]);

/* Whether the node is only busy or stopping, so that the request is worth trying again. */
bool reason_is_transient(reason_t reason);
