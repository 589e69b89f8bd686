#include "daemon/query/peers.h"

void peers_add(struct peers *peers, bool below)
{
    const struct standing *standing = &peers->standings[below ? --peers->begin : peers->end++];
    const struct estimate *estimate = standing->estimate;
    --*(below ? &peers->below : &peers->above);
    double size = peers_size(peers), step = standing->distance - peers->centre;
    peers->centre += step / size;
    peers->root_ss = hypot(peers->root_ss, step * sqrt((size - 1) / size));
    peers->m2 += estimate->m2;
    peers->freedom += estimate->freedom;
    peers->inverse_counts += 1 / estimate->count;
    peers->presence += estimate->presence;
    peers->resolution = fmax(peers->resolution, estimate->resolution);
    if (estimate->increment > 0) {
        peers->least_increment = peers->incremented++
                                     ? fmin(peers->least_increment, estimate->increment)
                                     : estimate->increment;
        peers->most_increment = fmax(peers->most_increment, estimate->increment);
    }
}

/* A total may be anything from the peers' to theirs scaled by its presence. The scale is taken
 * twice, since a program starts later than its node, and the load need not be even. */
double peers_gap(const struct peers *peers, const struct standing *standing)
{
    double ratio = peers_presence_ratio(peers, standing), gap = standing->distance - peers->centre;
    double slack = peers_level(peers) * (ratio * fmin(ratio, 2) - 1);
    return gap - fmax(fmin(slack, 0), fmin(gap, fmax(slack, 0)));
}
