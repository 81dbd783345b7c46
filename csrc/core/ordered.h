/* Reductions by a custom op, which need not commute and has no identity.
 *
 * An item is the op's result for a stretch of neighbouring elements, or is unfilled if none of them
 * counts. An interpreter keeps a queue of items for each output. It appends mapped elements, and
 * makes room by halving: one run of the op joins every pair of neighbours, of many outputs, at
 * once.
 *
 * With segments, an item stands only for what follows the last segment end in its stretch. What
 * precedes the first end waits in that segment's result, and the item "closes" that segment.
 * Joining `a` to such a `b` applies the op to `a` and the waiting result, and passes `b` on.
 *
 * Long outputs are cut into pieces, by shape alone. The last item of each piece is an element of a
 * second job of the same kind. */
#ifndef GR_ORDERED_H
#define GR_ORDERED_H

#include "core/backend.h"

enum {
    GR_MAX_FIELDS = 17, /* The user's 16, and one that carries an error. */
    GR_CLOSES_NONE = -1,
    GR_MOST_PIECE_BYTES = 32 << 20, /* Of all outputs together. */
};

/* The addresses of dense arrays that share an index: one for each field, and one of bools. */
typedef struct {
    int64_t fields[GR_MAX_FIELDS];
    int64_t filled; /* May be 0 for results that cannot be unfilled. */
} gr_items;

typedef struct {
    /* count + 1 rising positions along the reduced axes, or NULL if there are no segments. Others
     * give wrong results, but no access out of bounds. */
    const int64_t *offsets;
    int64_t count;
    int64_t result_step;   /* From one segment's result to the next. */
    const int64_t *closes; /* In a second job, what each element closes. Else NULL. */
} gr_segments;

typedef struct gr_ordered_job {
    /* Ordered. Its program folds fields, and its one output counts where each result goes. */
    const gr_plan *plan;
    const gr_program *op; /* Stores each field. */
    /* What each of the op's operands is, among the fields of `a` and then those of `b`. */
    uint8_t op_inputs[GR_MAX_OPERANDS];
    gr_items results; /* With segments, a first job starts by marking them as unfilled. */
    gr_segments segments;
    bool has_empty_segment;
} gr_ordered_job;

typedef struct {
    int64_t count, length;
    /* If there are several: each one's last item, as [output][piece], and what it closes. */
    gr_items items;
    int64_t *closes;
} gr_pieces;

/* Checks that an op takes and gives fields of these dtypes, of which there is at least one. */
int gr_op_check(const gr_program *op, const uint8_t *inputs, const uint8_t *dtypes, int n_fields,
                gr_error *err);

/* The same for the job's op, and the fields that `map` folds. */
int gr_ordered_check(const gr_ordered_job *job, const gr_program *map, gr_error *err);

/* How many results the job has to mark as unfilled. */
GR_INLINE int64_t gr_results_to_clear(const gr_ordered_job *job)
{
    return job->segments.closes ? 0 : job->plan->n_kept_elements * job->segments.count;
}

/* Cuts each output into about `wanted` pieces, each a multiple of `grain` elements long. A second
 * job is never cut. */
gr_pieces gr_pieces_cut(const gr_ordered_job *job, int64_t wanted, int64_t grain);

/* Lays out the pieces' arrays from `address` on, and returns their size in bytes. */
int64_t gr_pieces_place(const gr_ordered_job *job, gr_pieces *pieces, int64_t address);

/* Runs the second job. */
int gr_pieces_join(const gr_queue *queue, const gr_ordered_job *first, const gr_pieces *pieces,
                   gr_error *err);

/* The first segment that ends after `position`, or the count if none does. */
GR_INLINE int64_t gr_segment_after(const gr_segments *segments, int64_t position)
{
    int64_t low = 0;
    for (int64_t high = segments->count; low < high;) {
        const int64_t middle = low + (high - low) / 2;
        if (segments->offsets[middle + 1] > position)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* The elements of a piece that lie in some segment. */
typedef struct {
    int64_t begin, end;
    int64_t segment; /* The one that `begin` is in. */
    int64_t closes;
} gr_stretch;

GR_INLINE gr_stretch gr_piece_stretch(const gr_segments *segments, const gr_pieces *pieces,
                                      int64_t piece, int64_t length)
{
    const int64_t begin = piece * pieces->length;
    gr_stretch s = {begin, gr_min(begin + pieces->length, length), 0, GR_CLOSES_NONE};
    if (!segments->offsets || segments->closes) return s;
    s.begin = gr_max(s.begin, segments->offsets[0]);
    s.end = gr_max(s.begin, gr_min(s.end, segments->offsets[segments->count]));
    s.segment = gr_segment_after(segments, s.begin);
    if (s.segment < segments->count && segments->offsets[s.segment + 1] <= s.end)
        s.closes = s.segment;
    return s;
}

/* False if no element of `rest` before `end` closes a segment. */
GR_INLINE bool gr_stretch_may_close(const gr_segments *segments, const gr_stretch *rest,
                                    int64_t end)
{
    return segments->closes ||
           (rest->segment < segments->count && segments->offsets[rest->segment + 1] <= end);
}

#endif
