/* What a build says of itself. The code reads the variables, so that a test can link others. */
#pragma once

#include <stdint.h>

/* The version of the tree's protocol. Nodes and relays of any releases share a job if this is the
 * same. Raise it with any change that two builds could not both follow, and with one that would
 * give their replicas different bits. */
#define TREE_VERSION 7

extern const uint32_t tree_version;
extern const char release_version[];
