/* What a generated kernel knows of a launch's layout, which others find out as they run. Each fact
 * spares it the code for the alternatives. */
#ifndef GR_GPU_ACCESS_H
#define GR_GPU_ACCESS_H

/* How one array lies along the rows of a walk. */
typedef enum {
    GR_ANY_ACCESS,
    GR_PACKED,  /* Dense, and each pack is aligned for one load. */
    GR_DENSE,   /* Its elements are neighbours. */
    GR_UNIFORM, /* It has one element for a whole row. */
    GR_STRIDED, /* Evenly spaced. */
    GR_ABREAST, /* That, and a thread loads those of several outputs at once. */
    /* Added to one of those: rows are joined, and the array jumps between packs. */
    GR_WRAPPED = 8,
} gr_access;

/* Flags for the walks that a cursor can follow. Each takes code and registers. */
enum { GR_ONE_ROW = 0, GR_MANY_ROWS = 1, GR_JOINED_ROWS = 2 };

#endif
