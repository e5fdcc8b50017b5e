/* --memory-limit is about RSS, so jemalloc returns freed pages within a second instead of ten, keeps
 * few arenas that could each hold some, and takes no huge page for a small allocation. */
const char *malloc_conf = "dirty_decay_ms:1000,narenas:2,thp:never";
