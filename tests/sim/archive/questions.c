/* Makes up queries, and takes each through a node as server/question.c does. */
#include "daemon/query/answer.h"
#include "daemon/query/referral.h"
#include "tests/sim/archive/saga.h"

/* Each of three keepers may be silent, in each of a few jobs. */
#define LONGEST_ANSWER_US (60 * SECOND)

struct question {
    struct poll *poll;
    struct arena arena;
    struct answer answer;
    struct referral referral;
    struct reply reply;
    uint64_t generation;
    int64_t asked_us;
};

/* ---- Queries ---- */

/* As likely to be about a minute as about an hour, a day or 45 days. */
static int64_t any_length_ms(struct world *world)
{
    return (int64_t)(MINUTE_MS * pow(45 * 24 * 60, random_unit(&world->random)));
}

static void choose_time(struct world *world, Welford__Query *query, int64_t now_ms)
{
    int64_t from_ms = now_ms - (one_in(world, 3) ? pick(world, 33 * DAY_MS) : any_length_ms(world));
    int64_t to_ms = from_ms + any_length_ms(world);
    if (one_in(world, 4)) {
        from_ms -= from_ms % HOUR_MS;
        to_ms += HOUR_MS - to_ms % HOUR_MS;
    }
    unsigned kind = pick(world, 16);
    query->from_unix_ms = kind < 9 ? from_ms : 0;
    query->to_unix_ms = kind >= 2 && kind < 12 ? to_ms : 0;
    query->window_ms = kind >= 10 ? any_length_ms(world) : 0;
    static const int64_t steps_ms[] = {0, 0, MINUTE_MS, 7 * MINUTE_MS, HOUR_MS, DAY_MS};
    query->timeline = one_in(world, 2);
    query->step_ms = query->timeline ? steps_ms[pick(world, LENGTH(steps_ms))] : 0;
}

static void choose_series(struct world *world, Welford__Query *query, struct arena *arena)
{
    if (!one_in(world, 3))
        query->pattern = text_to_bytes(text_of(series_name(pick(world, SERIES_TYPES))));
    query->tags = ARENA_ARRAY(arena, Welford__Tag *, 1);
    Welford__Tag *tag = query->tags[0] = arena_message(arena, &welford__tag__descriptor);
    tag->key = text_to_bytes(text_of("host"));
    tag->value = text_to_bytes((struct text){&"0123"[pick(world, SERIES_HOSTS)], 1});
    query->n_tags = one_in(world, 3);
    query->merge = one_in(world, 4);
    query->by = ARENA_ARRAY(arena, ProtobufCBinaryData, 1);
    query->by[0] = text_to_bytes(text_of("rack"));
    query->n_by = one_in(world, 4);
}

static struct poll *poll_new(struct world *world, const struct snapshot *snapshot,
                             const struct time_span *span)
{
    struct poll *poll = must_zalloc(sizeof *poll);
    Welford__Query *query = poll->query = arena_message(&poll->arena, &welford__query__descriptor);
    query->pattern = text_to_bytes(text_of("*"));
    query->histogram = true;
    if (span) {
        query->from_unix_ms = snapshot_unix_ms(snapshot, span->from_ms);
        query->to_unix_ms = snapshot_unix_ms(snapshot, span->to_ms);
        query->timeline = true;
    } else {
        choose_time(world, query, snapshot->unix_ms);
        choose_series(world, query, &poll->arena);
    }
    poll->selected = series_with(text_of_bytes(query->pattern), query->tags, query->n_tags);
    return poll;
}

static void leave_poll(struct saga *saga, struct poll *poll)
{
    if (--poll->open > 0)
        return;
    saga->open_polls--;
    vec_free(&poll->opinions);
    arena_free(&poll->arena);
    free(poll);
}

/* ---- A question ---- */

static void end_question(struct rank *rank, size_t place)
{
    struct question *question = rank->archivist->questions.at[place];
    vec_remove(&rank->archivist->questions, place, 1);
    leave_poll(saga_of(rank), question->poll);
    referral_end(&question->referral);
    answer_free(&question->answer);
    vec_free(&question->reply.series);
    arena_free(&question->arena);
    free(question);
}

static void discard_call(void *context, struct piece *call)
{
    (void)context;
    piece_release(call);
}

void questions_drop(struct rank *rank)
{
    while (rank->archivist->questions.count > 0) {
        rank->archivist->questions.at[0]->referral.switchboard.send = discard_call;
        end_question(rank, 0);
    }
    vec_free(&rank->archivist->questions);
}

static bool has_lost_job(const struct rank *rank, const struct question *question)
{
    return rank->snapshot->has_no_job ||
           rank->snapshot->epoch >> EPOCH_SEQUENCE_BITS != question->generation;
}

/* Returns whether it was the last. */
static bool take_page(struct rank *rank, struct question *question, const Welford__Answer *page)
{
    struct saga *saga = saga_of(rank);
    struct reply *reply = &question->reply;
    reply->coverage = reply->coverage ? reply->coverage : page->coverage;
    for (size_t i = 0; i < page->n_series; i++)
        vec_push(&reply->series, page->series[i]);
    if (page->more)
        return false;
    reply->may_lack_keeper |= has_lost_job(rank, question) || saga->may_be_silent;
    reply->may_lack_files |= reply->may_lack_keeper || saga->may_lack_files;
    judge(saga, question->poll, reply);
    return true;
}

static void answer_here(struct rank *rank, struct question *question, bool has_no_keeper)
{
    question->answer.has_no_keeper = has_no_keeper;
    answer_begin(&question->answer, rank->snapshot, NULL);
    Welford__Answer *page;
    struct error error;
    do
        check(answer_step(&question->answer, instant_of(rank).us, &question->arena, &page, &error),
              "%s", error.text);
    while (!page || !take_page(rank, question, page));
}

/* Returns whether the question is over. */
static bool relay_pages(struct rank *rank, struct question *question)
{
    struct saga *saga = saga_of(rank);
    struct referral *referral = &question->referral;
    Welford__Reply *reply;
    enum referral_outcome outcome;
    while ((outcome = referral_next(referral, rank->snapshot, instant_of(rank).us / 1000,
                                    &question->arena, &reply)) == REFERRAL_REPLY) {
        if (reply->body_case == WELFORD__REPLY__BODY_ERROR) {
            check(saga->may_be_damaged && strstr(reply->error->message, "damaged"), "%s: %s",
                  rank->host->name, reply->error->message);
            return true;
        }
        if (take_page(rank, question, reply->answer)) {
            MET(saga, DECLINED) += referral->best_lacking_ms > 0;
            saga->met[referral->candidates.at[0].is_local ? MET_BY_OWN_READER
                      : referral->need == NEED_HISTORY    ? MET_BY_OTHER_FOR_HISTORY
                                                          : MET_BY_OTHER_KEEPER]++;
            return true;
        }
    }
    if (outcome == REFERRAL_NOBODY)
        answer_here(rank, question, true);
    check(outcome != REFERRAL_BROKEN || has_lost_job(rank, question) || saga->may_be_silent,
          "the answer of %s breaks off", rank->host->name);
    return outcome != REFERRAL_WAITING;
}

static size_t find_question(const struct rank *rank, uint64_t id)
{
    size_t place = 0;
    while (place < rank->archivist->questions.count &&
           rank->archivist->questions.at[place]->referral.id != id)
        place++;
    return place;
}

/* An event with a subject is the question's tick. */
static void on_turn(struct world *world, const struct event *event)
{
    struct rank *rank = event->rank;
    size_t place = find_question(rank, event->number);
    if (place == rank->archivist->questions.count)
        return;
    struct question *question = rank->archivist->questions.at[place];
    check(now_us(world) - question->asked_us < LONGEST_ANSWER_US || saga_of(rank)->may_be_silent,
          "%s gives no answer", rank->host->name);
    if (relay_pages(rank, question))
        end_question(rank, place);
    else if (event->subject)
        world_after(world, CALL_WAIT_MS * MS, *event);
}

void questions_take_reply(struct rank *rank, const struct work *work)
{
    size_t place = find_question(rank, work->command_id);
    if (place == rank->archivist->questions.count)
        return;
    referral_receive(&rank->archivist->questions.at[place]->referral, work->piece,
                     instant_of(rank).us / 1000);
    world_after(rank->world, world_delay(rank->world, MS),
                (struct event){on_turn, rank, .number = work->command_id});
}

static void refer(struct rank *rank, struct question *question, enum need need)
{
    Welford__Request request = WELFORD__REQUEST__INIT;
    request.body_case = WELFORD__REQUEST__BODY_QUERY;
    request.query = question->poll->query;
    uint8_t *packed = arena_alloc(&question->arena, welford__request__get_packed_size(&request));
    question->referral = (struct referral){
        archivist_switchboard(rank),
        .request = {(const char *)packed, welford__request__pack(&request, packed)}};
    referral_begin(&question->referral, ++saga_of(rank)->calls, need, rank->snapshot,
                   instant_of(rank).us / 1000);
    world_after(rank->world, 0,
                (struct event){on_turn, rank, question, .number = question->referral.id});
}

static void ask(struct rank *rank, struct poll *poll)
{
    struct saga *saga = saga_of(rank);
    const struct snapshot *snapshot = rank->snapshot;
    struct question *question = must_zalloc(sizeof *question);
    question->poll = poll;
    question->reply = (struct reply){rank, .may_lack_files = saga->may_lack_files,
                                     .may_lack_keeper = saga->may_be_silent};
    question->generation = snapshot->epoch >> EPOCH_SEQUENCE_BITS;
    question->asked_us = now_us(rank->world);
    poll->open++;
    vec_push(&rank->archivist->questions, question);
    struct error error;
    check(answer_init(&question->answer, poll->query, snapshot, &error), "%s", error.text);
    enum need need = period_need(question->answer.period, snapshot);
    if (need == NEED_NOTHING || (need == NEED_HISTORY && snapshot->holds_history)) {
        MET(saga, BY_OWN_MEMORY)++;
        answer_here(rank, question, false);
        end_question(rank, rank->archivist->questions.count - 1);
    } else {
        refer(rank, question, need);
    }
}

void questions_ask(struct saga *saga, const struct time_span *span)
{
    const struct rank *any = saga_any_rank(saga);
    if (!any || !history_is_on(&any->snapshot->history))
        return;
    struct poll *poll = poll_new(saga->world, any->snapshot, span);
    poll->open = 1;
    saga->open_polls++;
    for (size_t i = 0; i < saga->ranks.count; i++)
        if (saga->ranks.at[i]->state == RANK_RUNNING && saga->ranks.at[i]->snapshot)
            ask(saga->ranks.at[i], poll);
    leave_poll(saga, poll);
}
