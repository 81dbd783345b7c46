/* The CPU back end's numbers. Those of transposition were measured on an Intel Ice Lake core (48
 * KiB L1, 1.25 MiB L2), and the others on an AMD Zen 4 core (32 KiB L1, 1 MiB L2), with AVX-512.
 * None follows the machine or the thread count, because most decide the order of additions. */
#ifndef GR_CPU_TUNING_H
#define GR_CPU_TUNING_H

enum {
    /* One value of a program over one block. Smaller blocks pay more for each instruction's
     * dispatch, and larger ones gain nothing once they have left the L1 cache. */
    GR_CPU_BLOCK_BYTES = 32 << 10,
    /* An input larger than this comes from main memory. */
    GR_CPU_CACHED_BYTES = 16 << 20,
    /* Its blocks are smaller. The prefetcher runs about this far ahead, so the later steps of one
     * block overlap the wait for the next: sum(abs(x)) takes half the time. In the caches, the
     * same blocks would cost a quarter more. */
    GR_CPU_STREAM_BLOCK_BYTES = 8 << 10,
    /* A program with next to no later steps takes this much for each operand instead, since each
     * pause only slows the stream. A sum or a dot product gains a sixth. */
    GR_CPU_LIGHT_BLOCK_BYTES = 16 << 10,
    /* All the values that a thread holds, so that they stay in L2. A map is expected to need a slot
     * for every few of its steps, up to a limit. One that fills every slot takes 1.3 MiB. */
    GR_CPU_MACHINE_BYTES = 320 << 10,
    GR_CPU_STEPS_PER_SLOT = 4,
    GR_CPU_MOST_EXPECTED_SLOTS = 32,
    /* The cells that one block updates. A row of a block is then a whole page of float32. */
    GR_CPU_MAX_CELLS = 1024,
    /* The rows that a column is given between updates of its state. Few leave room for whole rows,
     * which are then read in order. */
    GR_CPU_MIN_DEPTH = 8,
    /* The same where rows are too long to be whole anyway. It makes argmax and var a sixth faster;
     * with 32 there are too many streams to prefetch. */
    GR_CPU_WIDE_DEPTH = 16,
    /* The same for a fold that has only to gather its block, and half that for wide rows. */
    GR_CPU_BARE_DEPTH = 64,
    /* A fold that reads an array where it lies needs no buffer, and takes this much at a time. Its
     * states are then seldom updated, and a second pass still finds the tile in L2. These
     * numbers were measured on a Zen 3, with AVX2. */
    GR_CPU_TILE_BYTES = 256 << 10,
    GR_CPU_TILE_ELEMENTS = 1 << 16,
    /* Its columns, and their bytes in a row. Runs of half the length stream a tenth slower. */
    GR_CPU_TILE_CELLS = 2048,
    GR_CPU_TILE_ROW_BYTES = 16 << 10,
    /* From the caches these stream nearly as well, and their sums stay in L1. */
    GR_CPU_CACHED_ROW_BYTES = 8 << 10,
    /* One that has to be gathered takes this much, so that its quarters lie pages apart. */
    GR_CPU_GATHERED_TILE_BYTES = 64 << 10,
    /* One output's rows with gaps between them go this many to a tile, at least and at most. */
    GR_CPU_MIN_STACK = 8,
    GR_CPU_MAX_STACK = 256,
    GR_CPU_MIN_TILE = 2048, /* Smaller ones are gathered, several to a block. */
    /* Rows of up to about this many elements are folded several at a time, in registers. A sum of
     * doubles then rounds 12 times. */
    GR_CPU_SHORT_ROW = 128,
    /* Up to this many bytes are summed as doubles for that reason, twice as many of int16, and so
       on. */
    GR_CPU_SHORT_BYTE_SUM = 64,
    /* The short rows of an extreme, which are transposed, and of its place. Narrow integers have
     * twice as many elements. The hardware does not
     * follow those reads, so we ask for bytes at least the third number ahead. */
    GR_CPU_SHORT_CONTEST = 40,
    GR_CPU_SHORT_SEARCH = 64,
    GR_CPU_CONTEST_AHEAD_BYTES = 512,
    /* How far ahead in each stream a fold asks for its rows, on a Xeon (Sapphire Rapids). */
    GR_CPU_AHEAD_BYTES = 2 << 10,
    /* A row this long is read as four streams. */
    GR_CPU_QUARTERED_BYTES = 32 << 10,
    /* With no compensation, a sum of this many rows rounds at most 12 times on the way from any
     * element to the total, if they are added in groups of the second number. The accuracy rule
     * allows 16. Along a row, a stretch of the third number rounds 7 times, and a tile 12. */
    GR_CPU_MAX_DEPTH = 128,
    GR_CPU_SIMPLE_SUM_ROWS = 32,
    GR_CPU_SIMPLE_SUM_ELEMENTS = 64,
    /* Blocks side by side in a strip of columns: runs of 16 KiB stream a third faster than 4. */
    GR_CPU_STRIP_BLOCKS = 8,
    /* Shorter rows are transposed and folded as columns, which have no horizontal step. */
    GR_CPU_MIN_ROW = 16,
    GR_CPU_MIN_ROW_BYTES = 32,
    /* The same for a checked sum, whose horizontal step is far longer. */
    GR_CPU_CHECKED_ROW = 80,
    /* A block of fewer elements spends more on its dispatch than copying into a full one costs. */
    GR_CPU_MIN_BLOCK = 512,
    /* Runs this long are worth a call each; shorter ones are gathered into a dense block. */
    GR_CPU_LONG_RUN = 64,
    /* Runs this long are worth a block each, so that they can be read in place. */
    GR_CPU_BLOCK_RUN = 256,
    /* The values that are searched for side by side, in a batch, and in a task. */
    GR_CPU_SEARCH_LANES = 8,
    GR_CPU_SEARCH_BATCH = 512,
    GR_CPU_SEARCH_TASK = 16 << 10,
    /* A histogram's block, whose values and cells then stay in L1 beside the table. */
    GR_CPU_HISTOGRAM_BLOCK = 1024,
    /* A histogram's outputs are split until it has this many tasks. */
    GR_CPU_HISTOGRAM_TASKS = 256,
    /* Up to GR_CPU_FEW_TABLES splits may have as few elements as this for each word of a row. */
    GR_CPU_ELEMENTS_PER_WORD = 3,
    /* A row of cells up to this size has copies, which then fill L1. */
    GR_CPU_COPIED_ROW_BYTES = 8 << 10,
    /* No program's blocks are smaller than this. */
    GR_CPU_TINY_ELEMENTS = 256,
    /* One function of so few elements is never worth a second task. */
    GR_CPU_UNSHARED_ELEMENTS = 4096,
    /* Within L2, a transposed block has as few rows as this, so that they can be whole, and it
     * shares L1 with its source. Squares take a third longer. Measured on a Zen 3. */
    GR_CPU_NEAR_BAND_ROWS = 16,
    GR_CPU_NEAR_BAND_BYTES = 16 << 10,
    /* A store takes rows from further axes, at the cost of a copy, until a block has this many. */
    GR_CPU_MIN_STORE_BLOCK = 1024,
    /* A store reads an array in runs of this length as they lie, and transposes shorter ones. */
    GR_CPU_UNTRANSPOSED_BYTES = 512,
    /* The hardware does not prefetch runs that are far apart and up to this long, so we do: this
     * many ahead in a transposition, and this many ahead of a function or a copy. Together they
     * take a quarter off `x.T * 2`. */
    GR_CPU_PREFETCHED_RUN_BYTES = 2 << 10,
    GR_CPU_RUNS_AHEAD = 16,
    GR_CPU_ROWS_AHEAD = 2,
    /* An array of this size is likely to be in L2, with another like it. Prefetching it would add
     * half to the time of a transposition. */
    GR_CPU_NEAR_BYTES = 512 << 10,
    GR_CPU_LINE_BYTES = 64,
    GR_CPU_PAGE_BYTES = 4 << 10, /* The least on any system. */
    /* Results that have to be transposed are written in runs of this length. A task grows to hold
     * whole runs, unless that would leave fewer tasks than the second number. */
    GR_CPU_HELD_BYTES = 128,
    GR_CPU_MIN_TASKS = 16,
    /* What a transposition moves between one batch of prefetches and the next. */
    GR_CPU_BAND_BYTES = 2 << 10,
    /* Short runs that follow each other are asked for further ahead: they go by faster. */
    GR_CPU_BANDS_AHEAD = 4,
    /* A copy by strides reads a cache line once for each row, so it goes in pieces that L1 holds:
     * about this many bytes, in a multiple of this many elements. */
    GR_CPU_STRIDED_PIECE_BYTES = 4 << 10,
    GR_CPU_STRIDED_PIECE_GRAIN = 64,
    /* The longest step, in elements, for which a gather has a vector loop. */
    GR_CPU_VECTOR_STEP = 4,
    /* A dense run of up to this many bytes is copied as one item, with no call. */
    GR_CPU_ITEM_BYTES = 512,
    /* A gather, an extreme or a sum of integers reads this much of each stream in turn. */
    GR_CPU_TURN_BYTES = 256,
    /* The items that one run of a custom op joins: its queues and pairs then stay near L1. */
    GR_CPU_ORDERED_BLOCK = 2048,
    /* The same in a scan, whose tree has many short levels to repay. */
    GR_CPU_SCAN_BLOCK = 4096,
    /* A scan takes fewer neighbouring lines than this one at a time, and more side by side. */
    GR_CPU_MIN_SCAN_LANES = 8,
    /* The rows of a block of columns, at least. */
    GR_CPU_MIN_SCAN_DEPTH = 4,
    /* With this many strips of lines to share among threads, none is split. */
    GR_CPU_UNSPLIT_STRIPS = 8,

    /* The least work in a task, in bytes streamed: about 20 us, which is what waking a thread
     * takes. */
    GR_CPU_TASK_BYTES = 1 << 20,
    /* What a function that is not a few instructions long costs for each byte of its argument. */
    GR_CPU_HEAVY_COST = 8,
    /* The cells of a table that take about as long to merge or write. */
    GR_CPU_TASK_CELLS = 1 << 14,
    /* The least elements that a task sorts, and those that it tallies in a table of its own. */
    GR_CPU_SORTED_ELEMENTS = 1 << 14,
    GR_CPU_TALLIED_ELEMENTS = 1 << 18,
    /* A long row is sorted in pieces of at least this many elements, and then written from counts,
     * if a sample has few values and hardly any of them only once. It gives up if there prove to be
     * fewer elements than the last number for each. These were measured on a Zen 3, with AVX2. */
    GR_CPU_SORTED_PIECE = 1 << 15,
    GR_CPU_FEW_VALUES_SAMPLE = 1024,
    GR_CPU_FEW_VALUES = 64,
    GR_CPU_LONE_VALUES = 4,
    GR_CPU_ELEMENTS_PER_RUN = 128,
    /* Enough to balance a few hundred threads. */
    GR_CPU_MAX_TASKS = 1024,
    /* While many are left, a thread takes this many neighbours. Threads that write to the same new
     * huge page each have the kernel clear one. */
    GR_CPU_TASKS_IN_A_ROW = 32,
    /* A task that shares its outputs takes this many elements for each, to hide the merge. */
    GR_CPU_MIN_SPLIT = 256,
    /* The partial states of all such tasks together, for one fold. It is not in bytes, so that a
     * sum and a variance are split alike, and can share a pass. */
    GR_CPU_MAX_PARTIALS = 1 << 19,

    /* Keyed rows of fewer columns are scattered an element at a time, into as many spare cells if
     * they are dropped. A power of two. */
    GR_CPU_SPARE_CELLS = 64,
    /* So are pieces of segments, and stretches of one label, with fewer elements than these. */
    GR_CPU_LONG_PIECE = 16,
    GR_CPU_LONG_STRETCH = 64,
    /* Pieces this long on average are folded together as ragged rows, if their reducer can. */
    GR_CPU_RAGGED_PIECE = 3,
    /* The elements that are prepared and then scattered together. */
    GR_CPU_SCATTER_ELEMENTS = 1024,
    /* How far ahead a scatter asks for its values and labels, which takes 40% off its time. */
    GR_CPU_PREFETCH_BYTES = 16 << 10,
    /* And how many elements ahead it asks for their cells, in a table that L2 cannot hold. With
     * half as many, a sum in two shards takes a tenth longer. */
    GR_CPU_CELLS_AHEAD = 64,
    /* A variance takes four elements at a time until two share a cell. With fewer such steps in a
     * row than this, it goes on singly, for twice as long each time. */
    GR_CPU_USEFUL_FOURS = 2,
    /* A task that shares its groups takes this many rows for each, to repay its table. */
    GR_CPU_ROWS_PER_GROUP = 256,
    /* To keep a few threads busy, up to GR_CPU_FEW_TABLES tasks may take as few as this. */
    GR_CPU_MIN_ROWS_PER_GROUP = 8,
    GR_CPU_FEW_TABLES = 8,
    /* Threads that are left without a table divide the groups among them, if each then has this
     * much of a table. Each reads all the rows, so more than a few would gain nothing. */
    GR_CPU_SHARD_TABLE_BYTES = 512 << 10,
    GR_CPU_MAX_SHARDS = 4,
    /* The cells of a packed table that are merged or written at a time. */
    GR_CPU_UNPACKED_CELLS = 2048,
    /* A table may grow to this to spare a strip from being narrow. */
    GR_CPU_WIDE_TABLE_BYTES = 8 << 20,
    /* All the tables, or other partial states, of one pass. */
    GR_CPU_TABLE_BYTES = 48 << 20,

    /* Selection sorts slices of up to this many bytes of keys, as the columns of rows this long,
     * and reads such columns in strips this wide. These were measured on a Zen 3, with AVX2. */
    GR_CPU_SORTED_BYTES = 2 << 10,
    GR_CPU_SORTED_ROW_BYTES = 64,
    GR_CPU_SORTED_STRIP_BYTES = 512,
    GR_CPU_SORTED_QUANTILES = 5, /* For this many it sorts longer slices too, one at a time. */
    /* Longer columns are read together, up to this many bytes of keys, or this many in a search. */
    GR_CPU_GROUP_BYTES = 2 << 20,
    GR_CPU_GROUP_SLICES = 16,
    GR_CPU_COUNT_COPIES = 4, /* A power of two. */

    /* A panel of distances has this many terms of this many bytes, and meets this many rows. With
     * their totals, that fits the L1 cache of a Zen 3. */
    GR_CPU_PANEL_TERMS = 64,
    GR_CPU_PANEL_BYTES = 128,
    GR_CPU_PANEL_ROWS = 64,
    GR_CPU_TASK_PANELS = 8,
    GR_CPU_PLAIN_TERMS = 16, /* So many are added in their own dtype, which bounds the error. */

    /* Asking whether to stop takes the GIL, which can mean a wait of 5 ms. */
    GR_CPU_POLL_NANOSECONDS = 100 * 1000 * 1000,
    /* The interpreter checks whether to stop after this many instructions, and the caller reads
     * the clock at one check in the second number. The slowest instruction, the remainder of huge
     * values by tiny ones, takes 20 ms over a block. */
    GR_CPU_INSTRUCTIONS_PER_CHECK = 4,
    GR_CPU_CHECKS_PER_POLL = 4,
    /* The scratch of a simple call on a thousand elements. */
    GR_CPU_STACK_SCRATCH_BYTES = 40 << 10,
    /* The last task of a helper usually ends sooner than a sleeping caller could be woken, and
     * the next call often comes as soon: a sum of 2 MiB is then half again as fast. */
    GR_CPU_SPIN_NANOSECONDS = 50 * 1000,
};

#endif
