/* The bytes of a sketch, which are the same in memory, between ranks and on disk. They are an
 * optional *head*, which is sorted, and then *loose* entries, in the order of their arrival. So a
 * few samples take three bytes each, and adding them to a large sketch needs no decoding.
 * docs/store-format.md gives the layout. Only this folder includes this file. */
#pragma once

#include "daemon/stats/bin.h"
#include "daemon/stats/sketch.h"

/* The two lowest bits of an entry's first byte. */
enum entry_tag {
    ENTRY_SAMPLE,   /* three bytes, with a finest bin above the tag */
    ENTRY_WEIGHTED, /* the same, and then a double */
    ENTRY_MEMBER,   /* eight bytes, with a hash above the tag */
    ENTRY_HEAD,     /* its form is above the tag, and its whole size in the next two bytes */
};
#define ENTRY_TAG_BITS 2
#define SAMPLE_BYTES 3
#define WEIGHTED_BYTES (SAMPLE_BYTES + sizeof(double))
#define HEAD_OPENING_BYTES 3

enum head_form {
    HEAD_BINS,
    HEAD_MEMBERS,
    HEAD_REGISTERS,
};

#define LOOSE_MAX_BYTES 1536

static inline enum entry_tag entry_tag(const char *entry)
{
    return *entry & ((1 << ENTRY_TAG_BITS) - 1);
}

static inline enum head_form head_form(const char *head)
{
    return (uint8_t)*head >> ENTRY_TAG_BITS;
}

static inline size_t head_size(struct text sketch)
{
    uint16_t size = 0;
    if (sketch.size > 0 && entry_tag(sketch.data) == ENTRY_HEAD)
        memcpy(&size, sketch.data + 1, sizeof size);
    return size;
}

static inline struct text loose_entries(struct text sketch)
{
    return (struct text){sketch.data + head_size(sketch), sketch.size - head_size(sketch)};
}

/* Writes the opening of the head that ends at `end`, and returns the head. */
static inline struct text head_close(char *head, enum head_form form, const char *end)
{
    uint16_t size = (uint16_t)(end - head);
    *head = (char)(form << ENTRY_TAG_BITS | ENTRY_HEAD);
    memcpy(head + 1, &size, sizeof size);
    return (struct text){head, size};
}

/* A bin's number as one that is not negative, in the same order. */
static inline uint32_t bin_code(int32_t bin)
{
    return (uint32_t)(bin + (1 << (BIN_BITS - 1)));
}

static inline int32_t bin_of_code(uint32_t code)
{
    return (int32_t)code - (1 << (BIN_BITS - 1));
}

/* Writes a loose sample, and returns its end. */
static inline char *sample_write(char *at, int32_t bin, double weight)
{
    uint32_t word = bin_code(bin) << ENTRY_TAG_BITS | (weight == 1 ? ENTRY_SAMPLE : ENTRY_WEIGHTED);
    memcpy(at, &word, SAMPLE_BYTES);
    if (weight == 1)
        return at + SAMPLE_BYTES;
    memcpy(at + SAMPLE_BYTES, &weight, sizeof weight);
    return at + WEIGHTED_BYTES;
}
