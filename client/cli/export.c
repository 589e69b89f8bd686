#include "client/cli/export.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/cli/output.h"
#include "proto/frame.h"

static uint8_t packed[FRAME_MAX_BYTES];

static const char *spool_folder(void)
{
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : P_tmpdir;
}

/* tmpfile would ignore TMPDIR. */
static FILE *open_spool(void)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/welford-XXXXXX", spool_folder());
    int descriptor = mkstemp(path);
    if (descriptor < 0)
        return NULL;
    unlink(path);
    signal(SIGXFSZ, SIG_IGN); /* a file size limit is a full disk */
    return fdopen(descriptor, "w+");
}

static bool hold_page(struct export *export, const Welford__Answer *page)
{
    if (!export->spool && !(export->spool = open_spool()))
        return false;
    size_t size = welford__answer__get_packed_size(page);
    errno = EMSGSIZE;
    return size <= sizeof packed && fwrite(&size, sizeof size, 1, export->spool) == 1 &&
           fwrite(packed, 1, welford__answer__pack(page, packed), export->spool) == size;
}

static bool print_held_pages(struct export *export)
{
    if (!export->spool)
        return true;
    if (fseek(export->spool, 0, SEEK_SET) != 0)
        return false;
    for (size_t size; output_is_open() && fread(&size, sizeof size, 1, export->spool) == 1;) {
        if (size > sizeof packed || fread(packed, 1, size, export->spool) != size)
            return false;
        Welford__Answer *page = welford__answer__unpack(NULL, size, packed);
        if (!page)
            return false;
        csv_put_page(&export->csv, page);
        welford__answer__free_unpacked(page, NULL);
    }
    return !ferror(export->spool);
}

void export_start(struct export *export, const Welford__Query *query)
{
    csv_start(&export->csv, query, output_write, stdout);
    export->spool = NULL;
}

bool export_add(struct export *export, const Welford__Answer *page, struct error *error)
{
    if (!csv_survey(&export->csv, page, error))
        return false;
    if (!(page->more ? hold_page(export, page) : print_held_pages(export)))
        return error_set(
            error, REASON(FAILED),
            "hold the answer in a temporary file in %s: %s; TMPDIR names another folder",
            TEXT_EXCERPT(text_of(spool_folder())), strerror(errno));
    if (!page->more)
        csv_put_page(&export->csv, page);
    return true;
}

void export_end(struct export *export)
{
    if (export->spool)
        fclose(export->spool);
}
