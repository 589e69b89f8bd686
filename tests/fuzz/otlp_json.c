/* Takes the input as an OTLP request in JSON. */
#include "tests/fuzz/otlp.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    return fuzz_otlp(&otlp_json, data, size);
}
