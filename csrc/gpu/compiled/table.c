#include "gpu/compiled/table.h"

#include "gpu/compiled/service.h"
#include "gpu/runtime/loadable.h"
#include "gpu/tuning.h"

enum { N_BUCKETS = 1024 };

typedef struct {
    gr_entry *newest, *oldest;
    int64_t length;
} age_list;

/* Entries with kernels are listed apart, so that no flood of passing programs displaces them. */
typedef struct {
    gr_entry *buckets[N_BUCKETS];
    age_list loaded, counted;
} table;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static table tables[GR_MAX_GPUS];

static age_list *list_of(table *t, const gr_entry *e)
{
    return e->kernel ? &t->loaded : &t->counted;
}

static void add_newest(age_list *list, gr_entry *e)
{
    e->newer = NULL;
    e->older = list->newest;
    *(e->older ? &e->older->newer : &list->oldest) = e;
    list->newest = e;
    list->length++;
}

static void take_out(age_list *list, gr_entry *e)
{
    *(e->older ? &e->older->newer : &list->oldest) = e->newer;
    *(e->newer ? &e->newer->older : &list->newest) = e->older;
    list->length--;
}

/* The link to the key's entry, or else the null one that ends its bucket. */
static gr_entry **link_to(table *t, uint64_t hash, const char *key, size_t key_bytes)
{
    gr_entry **link = &t->buckets[hash % N_BUCKETS];
    while (*link && ((*link)->hash != hash || (*link)->key_bytes != key_bytes ||
                     memcmp((*link)->key, key, key_bytes) != 0))
        link = &(*link)->next_in_bucket;
    return link;
}

static bool is_in_use(const gr_entry *e)
{
    return e->n_pins > 0 || (e->compilation && !e->compilation->is_done);
}

/* Adds the oldest entries that the list has no room for to `surplus`, a chain by `next_in_bucket`.
 */
static gr_entry *take_surplus(table *t, age_list *list, int64_t room, gr_entry *surplus)
{
    for (gr_entry *e = list->oldest; e && list->length > room; e = e->newer) {
        if (is_in_use(e)) continue;
        take_out(list, e);
        *link_to(t, e->hash, e->key, e->key_bytes) = e->next_in_bucket;
        e->next_in_bucket = surplus;
        surplus = e;
    }
    return surplus;
}

/* The lock goes first, since the driver may take a while. */
static void unlock_and_trim(int device)
{
    table *t = &tables[device];
    gr_entry *surplus = take_surplus(t, &t->counted, gr_tuning.counted_programs, NULL);
    surplus = take_surplus(t, &t->loaded, gr_tuning.loaded_kernels, surplus);
    pthread_mutex_unlock(&lock);
    while (surplus) {
        gr_entry *e = surplus;
        surplus = e->next_in_bucket;
        if (e->kernel) gr_counts.loaded -= gr_loadable_retire(device, e->kernel);
        gr_compilation_free(e->compilation);
        pthread_mutex_destroy(&e->lock);
        free(e);
        gr_counts.known--;
    }
}

static gr_entry *new_entry(uint64_t hash, const char *key, size_t key_bytes)
{
    gr_entry *e = calloc(1, sizeof *e + key_bytes);
    if (!e) return NULL;
    e->hash = hash;
    e->key_bytes = key_bytes;
    memcpy(e->key, key, key_bytes);
    pthread_mutex_init(&e->lock, NULL);
    gr_counts.known++;
    return e;
}

gr_entry *gr_table_pin(int device, const char *key, size_t key_bytes)
{
    table *t = &tables[device];
    const uint64_t hash = gr_hash(key, key_bytes);
    pthread_mutex_lock(&lock);
    gr_entry **link = link_to(t, hash, key, key_bytes);
    if (*link)
        take_out(list_of(t, *link), *link);
    else
        *link = new_entry(hash, key, key_bytes);
    gr_entry *e = *link;
    if (e) {
        e->n_pins++;
        add_newest(list_of(t, e), e);
    }
    unlock_and_trim(device);
    return e;
}

void gr_table_unpin(gr_entry *entry) { entry->n_pins--; }

void gr_table_set_kernel(int device, gr_entry *entry, gr_kernel *kernel)
{
    table *t = &tables[device];
    gr_counts.loaded++;
    pthread_mutex_lock(&lock);
    take_out(&t->counted, entry);
    entry->kernel = kernel;
    add_newest(&t->loaded, entry);
    unlock_and_trim(device);
}
