#include "daemon/archive/holding.h"

#include "daemon/base/log.h"
#include "daemon/query/coverage.h"
#include "daemon/store/files.h"
#include "proto/date.h"

#define MAX_NAMED_FILES 3
#define MAX_TROUBLES (MAX_NAMED_FILES + 4)

struct report {
    const struct holding_facts *facts;
    struct arena arena;
    Piece__Holding *holding;
    struct error line;
    size_t bad_files;
};

/* A protobuf string must be UTF-8, and a path need not be. */
static void add_line(struct report *report)
{
    struct text line = text_of(report->line.text);
    char *text = arena_alloc(&report->arena, TEXT_ESCAPED_SIZE(line.size));
    text_escape(line, text, TEXT_ESCAPED_SIZE(line.size));
    report->holding->troubles[report->holding->n_troubles++] = text;
}

#define complain(report, ...)                                                                      \
    (error_format(&(report)->line, REASON(FAILED), __VA_ARGS__), add_line(report))

static void name_file(struct report *report, const Piece__File *file, const char *fault)
{
    if (report->bad_files++ >= MAX_NAMED_FILES)
        return;
    char *path = archive_file_path(report->facts->vault->path, file->digest);
    complain(report, "the archive's file %s %s. It is for the time from %s to %s", path, fault,
             date_format(file->from_ms / 1000, (char[DATE_TEXT_SIZE]){0}),
             date_format((file->to_ms + 999) / 1000, (char[DATE_TEXT_SIZE]){0}));
    free(path);
}

/* A file that is only missing is no trouble while another node has it, as after an absence. */
static void list_lacking(struct report *report)
{
    const struct holding_facts *facts = report->facts;
    const Piece__Roster *roster = NULL;
    for (size_t i = 0; i < facts->catalog->n_files; i++) {
        const Piece__File *file = facts->catalog->files[i];
        const struct volume *volume = vault_find(facts->vault, file->digest);
        if (volume && !volume->is_damaged)
            continue;
        report->holding->lacking[report->holding->n_lacking++] = file->digest;
        if (volume) {
            name_file(report, file, "is damaged");
        } else if (facts->snapshot->is_keeper && facts->has_heard_all &&
                   file->to_ms > facts->filer->room->from_ms) {
            roster = roster ? roster : coverage_read_roster(facts->snapshot, &report->arena);
            if (members_have_lost_file(roster->members, roster->n_members, file->digest))
                name_file(report, file, "is missing");
        }
    }
    if (report->bad_files > MAX_NAMED_FILES)
        complain(report, "%zu more files of the archive are damaged or missing",
                 report->bad_files - MAX_NAMED_FILES);
}

static void list_errors(struct report *report)
{
    const struct holding_facts *facts = report->facts;
    if (facts->list_error->text[0])
        complain(report, "the archive cannot be read: %s", facts->list_error->text);
    if (facts->filer->error.text[0])
        complain(report, "the archive cannot be written: %s", facts->filer->error.text);
    if (facts->filer->room->is_disk_short)
        complain(report,
                 "the disk of %s is nine tenths full, so the archive has less room than "
                 "--archive-size, and its oldest files go early",
                 facts->vault->path);
}

static void describe(struct report *report)
{
    const struct holding_facts *facts = report->facts;
    const struct filer *filer = facts->filer;
    Piece__Holding *holding = report->holding =
        arena_message(&report->arena, &piece__holding__descriptor);
    holding->generation = epoch_generation(facts->snapshot->epoch);
    holding->catalog_epoch = facts->catalog->epoch;
    holding->room_from_ms = filer->room->from_ms;
    holding->lacking = ARENA_ARRAY(&report->arena, uint64_t, facts->catalog->n_files);
    holding->troubles = ARENA_ARRAY(&report->arena, char *, MAX_TROUBLES);
    list_lacking(report);
    list_errors(report);
    if (filer->is_busy)
        return;
    holding->filing_epoch = filer->epoch;
    holding->made = ARENA_ARRAY(&report->arena, Piece__File *, filer->made.count);
    for (size_t i = 0; i < filer->made.count; i++)
        holding->made[holding->n_made++] =
            arena_copy(&report->arena, &filer->made.at[i], sizeof(Piece__File));
}

static bool has_trouble(const Piece__Holding *holding, const char *text)
{
    for (size_t i = 0; holding && i < holding->n_troubles; i++)
        if (strcmp(holding->troubles[i], text) == 0)
            return true;
    return false;
}

static void log_changes(const Piece__Holding *before, const Piece__Holding *now)
{
    for (size_t i = 0; i < now->n_troubles; i++)
        if (!has_trouble(before, now->troubles[i]))
            log_warning("%s", now->troubles[i]);
    if (before && before->n_troubles > 0 && now->n_troubles == 0)
        log_info("this node's copy of the archive is in order again");
}

bool holding_update(struct holding *holding, const struct holding_facts *facts)
{
    struct report report = {.facts = facts};
    describe(&report);
    size_t size = piece__holding__get_packed_size(report.holding);
    uint8_t *encoded = arena_alloc(&report.arena, size);
    piece__holding__pack(report.holding, encoded);
    struct text bytes = {(const char *)encoded, size};
    bool has_changed = !holding->message || !text_equal(bytes, holding->encoded);
    log_changes(holding->message, report.holding);
    if (!holding->message && facts->snapshot->is_keeper && report.holding->n_lacking > 0)
        log_info("this keeper lacks %zu of the archive's %zu files, and fetches those that it has "
                 "room for",
                 report.holding->n_lacking, facts->catalog->n_files);
    arena_free(&holding->arena);
    *holding = (struct holding){bytes, report.arena, report.holding};
    return has_changed;
}
