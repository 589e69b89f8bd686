/* The calls that push moments that the caller computed. */
#include "client/lib/push.h"
#include "proto/sample.h"

struct summaries {
    const welford_series *series;
    const double *counts, *means, *m2s, *mins, *maxes;
    size_t size;
};

static Welford__Summary summary_at(const struct summaries *all, size_t index)
{
    Welford__Summary summary = WELFORD__SUMMARY__INIT;
    summary.id = series_id(all->series[index]);
    summary.count = all->counts[index];
    summary.mean = all->means[index];
    summary.m2 = all->m2s[index];
    if (all->mins) {
        summary.has_min_case = WELFORD__SUMMARY__HAS_MIN_MIN;
        summary.min = all->mins[index];
    }
    if (all->maxes) {
        summary.has_max_case = WELFORD__SUMMARY__HAS_MAX_MAX;
        summary.max = all->maxes[index];
    }
    return summary;
}

static bool summaries_check(welford *handle, const struct summaries *all)
{
    for (size_t i = 0; i < all->size; i++) {
        Welford__Summary summary = summary_at(all, i);
        if (!summary_check(&summary, &handle->error))
            return all->size > 1 && error_wrap(&handle->error, "summary %zu", i);
    }
    return true;
}

static welford_status refuse_invalid(welford *handle, const struct summaries *all)
{
    for (size_t i = 0; i < all->size; i++) {
        Welford__Summary summary = summary_at(all, i);
        bool valid = isfinite(summary.count) && isfinite(summary.m2) &&
                     value_is_valid(summary.mean) && value_is_valid(summary.min) &&
                     value_is_valid(summary.max);
        invalid_report(handle, all->series[i], !valid);
    }
    return push_refuse_values(handle, all->size);
}

static welford_status push_summaries(welford *handle, const struct summaries *all)
{
    if (!summaries_check(handle, all))
        return refuse_invalid(handle, all);
    struct plan plan = {.samples = all->size};
    welford_status status = push_plan(handle, &plan, all->size * SUMMARY_MAX_BYTES, 0);
    while (status == WELFORD_OK && plan.samples > 0) {
        if (handle->buffer.free_bytes < SUMMARY_MAX_BYTES) {
            status = push_next_batch(handle, &plan);
        } else {
            Welford__Summary summary = summary_at(all, all->size - plan.samples--);
            buffer_add_summary(&handle->buffer, &summary);
        }
    }
    return status == WELFORD_OK ? push_finish(handle) : push_refuse(handle, status, plan.samples);
}

welford_status welford_push_summary(welford *handle, welford_series series, double count,
                                    double mean, double m2, const double *min, const double *max)
{
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    if (!push_one_series_check(handle, series))
        return push_refuse(handle, WELFORD_INVALID, 1);
    return push_summaries(handle, &(struct summaries){&series, &count, &mean, &m2, min, max, 1});
}

welford_status welford_push_summaries(welford *handle, const welford_series *series,
                                      const double *counts, const double *means, const double *m2s,
                                      const double *mins, const double *maxes, size_t size)
{
    if (!handle_is_usable(handle))
        return handle_unusable(handle);
    if (!push_series_check(handle, series, size) || !push_array_check(handle, counts, size) ||
        !push_array_check(handle, means, size) || !push_array_check(handle, m2s, size))
        return push_refuse(handle, WELFORD_INVALID, size);
    return push_summaries(handle,
                          &(struct summaries){series, counts, means, m2s, mins, maxes, size});
}
