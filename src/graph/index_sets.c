#include "graph/index_sets.h"

#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"
#include "base/scratch.h"

/* In the pool, a list is its length and its members. A pair is PAIR, its two sets, and the last reading that met it. */
enum { LONGEST_LIST = 12, PAIR = 0, LEFT = 1, RIGHT, MET };

/* NULL for a pair. */
static const int32_t *members_of(const nd_sets *sets, nd_set set, int32_t *single, int32_t *count)
{
    *single = -1 - set;
    *count = set < 0 ? 1 : sets->pool[set];
    return set < 0 ? single : *count == PAIR ? NULL : sets->pool + set + 1;
}

static nd_set store(nd_sets *sets, const int32_t *words, size_t count)
{
    size_t at = sets->used ? sets->used : 1;
    sets->failed |= at + count > ND_MAX_ENTRIES || !nd_reserve(&sets->pool, &sets->capacity, at + count, sizeof *words);
    if (sets->failed)
        return 0;
    memcpy(sets->pool + at, words, count * sizeof *words);
    sets->used = at + count;
    return (nd_set)at;
}

static bool is_pair_with(const nd_sets *sets, nd_set pair, nd_set part)
{
    return pair > 0 && sets->pool[pair] == PAIR &&
           (sets->pool[pair + LEFT] == part || sets->pool[pair + RIGHT] == part);
}

nd_set nd_merge_sets(nd_sets *sets, nd_set a, nd_set b)
{
    int32_t single[2], a_count, b_count, list[1 + 2 * LONGEST_LIST], count = 0;
    const int32_t *left = members_of(sets, a, single, &a_count), *right = members_of(sets, b, single + 1, &b_count);
    if (!left || !right)
        return is_pair_with(sets, a, b) ? a : is_pair_with(sets, b, a) ? b : store(sets, (int32_t[]){PAIR, a, b, 0}, 4);
    int32_t i = 0, j = 0;
    while (i < a_count && j < b_count) {
        int32_t least = list[++count] = left[i] < right[j] ? left[i] : right[j];
        i += left[i] == least;
        j += right[j] == least;
    }
    while (i < a_count)
        list[++count] = left[i++];
    while (j < b_count)
        list[++count] = right[j++];
    if (count == a_count || count == b_count)
        return count == a_count ? a : b;
    list[0] = count;
    return count > LONGEST_LIST ? store(sets, (int32_t[]){PAIR, a, b, 0}, 4) : store(sets, list, (size_t)count + 1);
}

void nd_read_set(nd_sets *sets, nd_set set, nd_pattern_builder *row)
{
    sets->readings++;
    for (size_t waiting = 0; set != 0 && !sets->failed; sets->steps++) {
        int32_t single, count;
        const int32_t *members = members_of(sets, set, &single, &count);
        if (members) {
            nd_pattern_add(row, members, (size_t)count);
        } else if (sets->pool[set + MET] != sets->readings) {
            sets->pool[set + MET] = sets->readings;
            sets->failed = !nd_reserve(&sets->pending, &sets->pending_capacity, waiting + 1, sizeof set);
            if (!sets->failed)
                sets->pending[waiting++] = sets->pool[set + LEFT];
            set = sets->pool[set + RIGHT];
            continue;
        }
        set = waiting > 0 ? sets->pending[--waiting] : 0;
    }
}

void nd_sets_free(nd_sets *sets)
{
    free(sets->pool);
    free(sets->pending);
}
