/* Stable sorts, by means of NumPy's fastest sort, which is not stable.
 *
 * Elements become unsigned words in the memory of the result, and are turned back once sorted. If
 * only values are wanted, a word is an order key. Otherwise it has as many of the key's leading
 * bits as fit above the position, so that no two are equal. */
#include "cpu/geometry.h"
#include "cpu/pool.h"
#include "cpu/sort/few_values.h"
#include "cpu/sort/words.h"
#include "cpu/tuning.h"

enum { MOST_PARTS = 256 };

typedef struct {
    const char *elements;
    char *values, *words;
    int64_t length;
    gr_key_order order;
    int dtype, itemsize, word_bytes;
    bool has_positions;
    /* With positions, a word starts with the key less `least`, without its `dropped_bits`. */
    uint64_t least;
    int position_bits, dropped_bits;
} row;

/* What is learnt of some elements before they are sorted. */
typedef struct {
    uint64_t least, greatest;
} key_range;

static row sorted_row(const gr_sort *sort, int64_t index)
{
    const int size = gr_itemsize(sort->dtype);
    const int64_t first = index * sort->length;
    row r = {
        .elements = (const char *)sort->elements + first * size,
        .values = sort->values ? (char *)sort->values + first * size : NULL,
        .length = sort->length,
        .order = gr_key_order_of(sort->dtype),
        .dtype = sort->dtype,
        .itemsize = size,
        .word_bytes = sort->positions ? 8 : size,
        .has_positions = sort->positions != 0,
        .position_bits = sort->positions ? gr_bit_length((uint64_t)sort->length) : 0,
    };
    r.words = sort->positions ? (char *)sort->positions + first * 8 : r.values;
    return r;
}

static bool may_drop_bits(const row *r) { return 8 * r->itemsize + r->position_bits > 64; }

GR_INLINE key_range find_range(row r, int64_t begin, int64_t end, int bytes)
{
    key_range range = {UINT64_MAX, 0};
    for (int64_t i = begin; i < end; i++) {
        const uint64_t key = gr_key_at(r.elements, i, bytes, r.order);
        range.least = key < range.least ? key : range.least;
        range.greatest = key > range.greatest ? key : range.greatest;
    }
    return range;
}

static void fit_words_to(row *r, key_range range)
{
    r->least = range.least;
    r->dropped_bits =
        (int)gr_max(gr_bit_length(range.greatest - range.least) + r->position_bits - 64, 0);
}

GR_INLINE uint64_t packed(const row *r, int64_t i, int dropped_bits, int bytes)
{
    const uint64_t key = gr_key_at(r->elements, i, bytes, r->order) - r->least;
    return key >> dropped_bits << r->position_bits | (uint64_t)i;
}

GR_INLINE void pack(row r, int64_t begin, int64_t end, int bytes)
{
    for (int64_t i = begin; i < end; i++)
        set_bits(r.words, i, 8, packed(&r, i, r.dropped_bits, bytes));
}

/* Returns whether some element cannot be had back from its word. */
static bool encode(const row *r, int64_t begin, int64_t end)
{
    const int64_t at = begin * r->itemsize;
    if (!r->has_positions)
        return gr_cpu_isa->to_keys(r->words + at, r->elements + at, end - begin, r->dtype);
    GR_WITH_WIDTH(r->itemsize, pack, *r, begin, end);
    return false;
}

GR_INLINE void unpack(row r, int64_t begin, int64_t end, int bytes)
{
    uint64_t *positions = (uint64_t *)r.words;
    for (int64_t i = begin; i < end; i++) positions[i] &= (UINT64_C(1) << r.position_bits) - 1;
    for (int64_t i = begin; i < end && r.values; i++)
        set_bits(r.values, i, bytes, bits_at(r.elements, (int64_t)positions[i], bytes));
}

/* Among sorted words, sorts again those whose keys may differ in the bits that were dropped. */
static void settle_ties(const row *r, uint64_t *words, int64_t count, int dropped_bits)
{
    const int bits = r->position_bits, fewer = (int)gr_max(dropped_bits + bits - 64, 0);
    for (int64_t begin = 0, end = 0; begin < count && dropped_bits > 0; begin = end) {
        while (end < count && words[end] >> bits == words[begin] >> bits) end++;
        if (end - begin == 1) continue;
        for (int64_t i = begin; i < end; i++)
            words[i] =
                packed(r, (int64_t)(words[i] & ((UINT64_C(1) << bits) - 1)), fewer, r->itemsize);
        gr_cpu_sort_words(words + begin, end - begin, 8);
        settle_ties(r, words + begin, end - begin, fewer);
    }
}

static void finish(const row *r, int64_t begin, int64_t end)
{
    char *words = r->words + begin * r->word_bytes;
    gr_cpu_sort_words(words, end - begin, r->word_bytes);
    if (r->dropped_bits) settle_ties(r, (uint64_t *)words, end - begin, r->dropped_bits);
    if (r->has_positions)
        GR_WITH_WIDTH(r->itemsize, unpack, *r, begin, end);
    else
        gr_cpu_isa->from_keys(words, end - begin, r->dtype);
}

GR_INLINE int64_t first_with_key(const row *r, uint64_t key, int bytes)
{
    int64_t low = 0;
    for (int64_t high = r->length; low < high;) {
        const int64_t middle = low + (high - low) / 2;
        if (gr_key_at(r->values, middle, bytes, r->order) < key)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Copies the elements with shared keys over those that were made from the keys. */
GR_INLINE void restore_bits(row r, int bytes)
{
    for (int s = 0; s < GR_CPU_SHARED_KEYS; s++) {
        const uint64_t key = gr_cpu_shared_key(s, r.order);
        const int64_t first = first_with_key(&r, key, bytes);
        const int64_t end = s == GR_CPU_TOP_KEY ? r.length : first_with_key(&r, key + 1, bytes);
        if (first < end)
            gr_cpu_isa->copy_shared(s, r.elements, r.length, r.values + first * bytes, end - first,
                                    r.dtype);
    }
}

/* --- Many rows, each sorted by one thread --- */

typedef struct {
    const gr_sort *sort;
    int64_t task_rows;
} rows_job;

static void sort_with_positions(const gr_sort *sort, int64_t first, int64_t end)
{
    for (int64_t i = first; i < end; i++) {
        row r = sorted_row(sort, i);
        if (may_drop_bits(&r))
            fit_words_to(&r, GR_WITH_WIDTH(r.itemsize, find_range, r, 0, r.length));
        encode(&r, 0, r.length);
        finish(&r, 0, r.length);
    }
}

/* Keys do not depend on their row, so short rows are turned into them, and back, all together. */
static void sort_values(const gr_sort *sort, int64_t first, int64_t end)
{
    const row r = sorted_row(sort, first);
    const int64_t count = (end - first) * r.length;
    const bool loses_bits = encode(&r, 0, count);
    for (int64_t at = 0; at < count; at += r.length)
        gr_cpu_sort_words(r.words + at * r.itemsize, r.length, r.itemsize);
    gr_cpu_isa->from_keys(r.words, count, r.dtype);
    for (int64_t i = first; i < end && loses_bits; i++)
        GR_WITH_WIDTH(r.itemsize, restore_bits, sorted_row(sort, i));
}

static void rows_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    const rows_job *job = context;
    const int64_t first = task * job->task_rows;
    const int64_t end = gr_min(first + job->task_rows, job->sort->n_rows);
    (job->sort->positions ? sort_with_positions : sort_values)(job->sort, first, end);
}

/* --- A long row, which is halved about sampled medians until each thread has a part --- */

typedef struct {
    row row;
    int64_t edges[MOST_PARTS + 1];
    int64_t span; /* The parts that a task is to halve. */
    key_range ranges[MOST_PARTS];
    _Atomic bool loses_bits;
} parts_job;

static void range_task(void *context, int64_t part, gr_cpu_worker *worker)
{
    parts_job *job = context;
    job->ranges[part] = GR_WITH_WIDTH(job->row.itemsize, find_range, job->row, job->edges[part],
                                      job->edges[part + 1]);
}

static void encode_task(void *context, int64_t part, gr_cpu_worker *worker)
{
    parts_job *job = context;
    if (encode(&job->row, job->edges[part], job->edges[part + 1])) job->loses_bits = true;
}

static void halve_task(void *context, int64_t task, gr_cpu_worker *worker)
{
    parts_job *job = context;
    const row *r = &job->row;
    int64_t *edges = job->edges + task * job->span;
    edges[job->span / 2] =
        edges[0] + gr_cpu_halve_words(r->words + edges[0] * r->word_bytes,
                                      edges[job->span] - edges[0],
                                      r->dropped_bits ? r->position_bits : 0, r->word_bytes);
}

static void finish_task(void *context, int64_t part, gr_cpu_worker *worker)
{
    const parts_job *job = context;
    finish(&job->row, job->edges[part], job->edges[part + 1]);
}

/* `n_parts` is a power of two. */
static int sort_in_parts(const gr_queue *queue, row r, int64_t n_parts, gr_error *err)
{
    parts_job job = {.row = r};
    for (int64_t i = 0; i <= n_parts; i++) job.edges[i] = r.length * i / n_parts;
    if (may_drop_bits(&r)) {
        if (gr_cpu_parallel_for(queue, n_parts, 0, range_task, &job, err) < 0) return -1;
        key_range all = job.ranges[0];
        for (const key_range *own = job.ranges; own < job.ranges + n_parts; own++) {
            if (own->least < all.least) all.least = own->least;
            if (own->greatest > all.greatest) all.greatest = own->greatest;
        }
        fit_words_to(&job.row, all);
    }
    if (gr_cpu_parallel_for(queue, n_parts, 0, encode_task, &job, err) < 0) return -1;
    for (job.span = n_parts; job.span > 1; job.span /= 2)
        if (gr_cpu_parallel_for(queue, n_parts / job.span, 0, halve_task, &job, err) < 0) return -1;
    if (gr_cpu_parallel_for(queue, n_parts, 0, finish_task, &job, err) < 0) return -1;
    if (r.values && job.loses_bits) GR_WITH_WIDTH(r.itemsize, restore_bits, r);
    return 0;
}

int gr_cpu_sort(const gr_queue *queue, const gr_sort *sort, gr_error *err)
{
    const int64_t task_elements = gr_cpu_forced_small ? 64 : GR_CPU_SORTED_ELEMENTS;
    const int64_t most_parts = gr_min(sort->length / task_elements, MOST_PARTS);
    int64_t n_parts = 1;
    while (n_parts < gr_cpu_threads() && 2 * n_parts <= most_parts) n_parts *= 2;
    const bool is_one_long_row = sort->n_rows == 1 && most_parts > 1; /* It may have few values. */
    if (sort->n_rows >= n_parts && !is_one_long_row) {
        rows_job job = {sort, gr_ceil_div(task_elements, sort->length)};
        return gr_cpu_parallel_for(queue, gr_ceil_div(sort->n_rows, job.task_rows), 0, rows_task,
                                   &job, err);
    }
    for (int64_t i = 0; i < sort->n_rows; i++) {
        int status = sort->positions ? 0 : gr_cpu_sort_few_values(queue, sort, i, err);
        if (status == 0) status = sort_in_parts(queue, sorted_row(sort, i), n_parts, err);
        if (status < 0) return -1;
    }
    return 0;
}
