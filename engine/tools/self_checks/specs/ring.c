// A consumer thread stays resident for the whole stream, while the caller feeds it.
// FAULT: 1 loses message 70, 2 delivers message 69 twice, 3 swaps messages 70 and 71.
#include <pthread.h>
#include <stdlib.h>

typedef struct {
    unsigned *slots, *y, n, head, tail;
    pthread_mutex_t lock;
    pthread_cond_t moved;
} Ring;

static void* consume(void* shared) {
    Ring* ring = shared;
    pthread_mutex_lock(&ring->lock);
    for (; ring->tail < ring->n; ring->tail++) {
        while (ring->tail == ring->head) pthread_cond_wait(&ring->moved, &ring->lock);
        ring->y[ring->tail] = ring->slots[ring->tail % 64];
        pthread_cond_signal(&ring->moved);
    }
    pthread_mutex_unlock(&ring->lock);
    return NULL;
}

void stream(const unsigned* x, unsigned* slots, unsigned* y, unsigned n) {
    Ring ring = {slots, y, n, 0, 0, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    pthread_t consumer;
    if (pthread_create(&consumer, NULL, consume, &ring)) abort();
    pthread_mutex_lock(&ring.lock);
    for (; ring.head < n; ring.head++) {
        while (ring.head - ring.tail == 64) pthread_cond_wait(&ring.moved, &ring.lock);
        const unsigned sent = (ring.head - (FAULT == 2 && ring.head == 70)) ^ (FAULT == 3 && ring.head / 2 == 35 && n > 71);
        if (!(FAULT == 1 && sent == 70)) slots[ring.head % 64] = x[sent];
        pthread_cond_signal(&ring.moved);
    }
    pthread_mutex_unlock(&ring.lock);
    pthread_join(consumer, NULL);
}
