// An OpenAI-style chat server on loopback that streams `max_tokens` tokens on a fixed schedule.
//
// Usage: server FIRST_TOKEN_NS GAP_NS PROMPT_TOKENS
//
// It prints its port, serves until its stdin ends, and then prints as JSON how late it was, and the true times to first
// token: from the kernel's stamp on a request's last byte until the token was written. Deadlines count from that stamp
// too, so a wait to be read does not move them.

#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

enum { MOST_SOCKETS = 1 << 14, MOST_BYTES = 1 << 15, MOST_TOKENS = 256, QUEUE = 2 * MOST_SOCKETS };
// Waking from sleep can take this long in a virtual machine, so the last of a wait is spent polling.
enum { SPIN_NS = 250000 };
// Real servers do some work for each connection. This is about what it takes to start a thread.
enum { ACCEPT_NS = 50000 };
// The true time to first token is kept of this many requests.
enum { MOST_TIMED = 1 << 16 };

#define CHUNK "data: {\"id\":\"c\",\"object\":\"chat.completion.chunk\",\"created\":0,\"model\":\"scripted\",\"choices\":"
#define TOKEN CHUNK "[{\"index\":0,\"delta\":{\"content\":\" the\"},\"finish_reason\":%s}]}\n\n"
#define USAGE \
    CHUNK "[],\"usage\":{\"prompt_tokens\":%ld,\"completion_tokens\":%ld,\"total_tokens\":%ld}}\n\n"

static struct connection {
    char *request;
    long received, tokens, sent;
    int64_t first_due;
    unsigned generation; // Tells the deadlines of a closed connection from those of the next one with its number.
} connections[MOST_SOCKETS];

static struct deadline {
    int64_t due;
    int socket;
    unsigned generation;
} queue[QUEUE];
static int queued;

static struct lateness {
    int64_t count, sum, most;
} of_first, of_any;

static int64_t first_ns, gap_ns, true_ttft[MOST_TIMED], timed, accepted;
static long prompt_tokens, streams, request_bytes, dropped, unstamped, in_flight, most_in_flight;

static void require(bool condition, const char *what) {
    if (condition) return;
    fprintf(stderr, "server: %s (%s)\n", what, strerror(errno));
    exit(1);
}

static int64_t nanoseconds(struct timespec time) { return time.tv_sec * INT64_C(1000000000) + time.tv_nsec; }

static int64_t read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return nanoseconds(time);
}

static int64_t now(void) { return read_clock(CLOCK_MONOTONIC); }

static void schedule(int socket, int64_t due) {
    require(queued < QUEUE, "too many deadlines");
    int at = queued++;
    for (; at > 0 && queue[(at - 1) / 2].due > due; at = (at - 1) / 2) queue[at] = queue[(at - 1) / 2];
    queue[at] = (struct deadline){due, socket, connections[socket].generation};
}

static struct deadline take_earliest(void) {
    struct deadline earliest = queue[0], last = queue[--queued];
    int at = 0;
    for (int child; (child = 2 * at + 1) < queued; at = child) {
        child += child + 1 < queued && queue[child + 1].due < queue[child].due;
        if (queue[child].due >= last.due) break;
        queue[at] = queue[child];
    }
    queue[at] = last;
    return earliest;
}

static void hang_up(int socket) {
    struct connection *connection = &connections[socket];
    if (connection->sent < connection->tokens) dropped++, in_flight--;
    free(connection->request);
    *connection = (struct connection){.generation = connection->generation + 1};
    close(socket);
}

// A whole answer fits in a socket's buffer, so a short write means that the client has gone.
static bool transmit(int socket, const char *bytes, long length) {
    if (send(socket, bytes, length, MSG_NOSIGNAL) == length) return true;
    hang_up(socket);
    return false;
}

static void note(struct lateness *lateness, int64_t late) {
    lateness->count++;
    lateness->sum += late;
    if (late > lateness->most) lateness->most = late;
}

static char *add_chunk(char *end, const char *event) {
    return end + sprintf(end, "%zx\r\n%s\r\n", strlen(event), event);
}

// Sends every token that is due in one write.
static void send_tokens(int socket) {
    static char bytes[256 * (MOST_TOKENS + 4)], ordinary[512];
    struct connection *stream = &connections[socket];
    char event[256], *end = bytes;
    if (!*ordinary) sprintf(event, TOKEN, "null"), add_chunk(ordinary, event);
    long from = stream->sent, to = from;
    for (int64_t time = now(); to < stream->tokens && stream->first_due + to * gap_ns <= time; to++) {
        if (to + 1 < stream->tokens) {
            end = stpcpy(end, ordinary);
            continue;
        }
        sprintf(event, TOKEN, "\"length\"");
        end = add_chunk(end, event);
        // A client sizes the chat template with a request for one token, and there is no template.
        long prompt = stream->tokens > 1 ? prompt_tokens : 0;
        sprintf(event, USAGE, prompt, stream->tokens, prompt + stream->tokens);
        end = add_chunk(add_chunk(add_chunk(end, event), "data: [DONE]\n\n"), "");
    }
    // Read before the write, so that a client's error is never understated.
    int64_t writing = now();
    if (!transmit(socket, bytes, end - bytes)) return;
    if (from == 0 && stream->tokens > 1 && timed < MOST_TIMED)
        true_ttft[timed++] = writing - (stream->first_due - first_ns);
    // Read after the write, by which time loopback has delivered it: lateness is never understated.
    int64_t written = now();
    for (long token = from; token < to && stream->tokens > 1; token++) {
        int64_t late = written - stream->first_due - token * gap_ns;
        note(&of_any, late);
        if (token == 0) note(&of_first, late);
    }
    stream->sent = to;
    if (to < stream->tokens) schedule(socket, stream->first_due + to * gap_ns);
    else in_flight--;
}

static const char *after(const char *text, const char *key) {
    const char *found = strstr(text, key);
    return found ? found + strlen(key) + strspn(found + strlen(key), ": ") : NULL;
}

static void send_whole(int socket, const char *status, const char *body) {
    char bytes[512];
    const char *form = "HTTP/1.1 %s\r\ncontent-type: application/json\r\ncontent-length: %zu\r\n\r\n%s";
    transmit(socket, bytes, sprintf(bytes, form, status, strlen(body), body));
}

static void answer(int socket, const char *body, int64_t arrived) {
    struct connection *stream = &connections[socket];
    const char *streamed = after(body, "\"stream\""), *limit = after(body, "\"max_tokens\"");
    if (!limit) limit = after(body, "\"max_completion_tokens\"");
    long tokens = limit ? atol(limit) : 0;
    if (stream->request == strstr(stream->request, "GET /health "))
        send_whole(socket, "200 OK", "{}");
    else if (stream->request == strstr(stream->request, "GET /v1/models "))
        send_whole(socket, "200 OK", "{\"data\":[{\"id\":\"scripted\"}]}");
    else if (stream->request != strstr(stream->request, "POST /v1/chat/completions "))
        send_whole(socket, "404 Not Found", "{}");
    else if (!streamed || *streamed != 't')
        send_whole(socket, "200 OK", "{\"choices\":[{\"message\":{\"content\":\" the\"}}]}");
    else if (tokens < 1 || tokens > MOST_TOKENS || stream->sent < stream->tokens)
        send_whole(socket, "400 Bad Request", "{}");
    else {
        static const char head[] =
            "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";
        if (tokens > 1) streams++, request_bytes += strlen(body), unstamped += !arrived;
        if (++in_flight > most_in_flight) most_in_flight = in_flight;
        stream->tokens = tokens;
        stream->sent = 0;
        stream->first_due = (arrived ? arrived : now()) + first_ns;
        if (transmit(socket, head, sizeof head - 1)) schedule(socket, stream->first_due);
    }
}

// On the monotonic clock, or 0 if the kernel gave no stamp.
static int64_t arrival(struct msghdr *message) {
    struct cmsghdr *stamp = CMSG_FIRSTHDR(message);
    if (!stamp || stamp->cmsg_type != SCM_TIMESTAMPNS) return 0;
    struct timespec time;
    memcpy(&time, CMSG_DATA(stamp), sizeof time);
    for (;;) {
        // An interruption between the two clocks would shift the whole answer unseen.
        int64_t before = now(), age = read_clock(CLOCK_REALTIME) - nanoseconds(time), later = now();
        if (later - before < 10000) return later - age;
    }
}

static void receive(int socket) {
    struct connection *connection = &connections[socket];
    if (!connection->request) require((connection->request = malloc(MOST_BYTES)), "out of memory");
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct timespec))];
    struct iovec room = {connection->request + connection->received, MOST_BYTES - 1 - connection->received};
    struct msghdr message = {
        .msg_iov = &room, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    ssize_t count = recvmsg(socket, &message, 0);
    if (count <= 0) {
        if (count == 0 || errno != EAGAIN) hang_up(socket);
        return;
    }
    connection->request[connection->received += count] = 0;
    char *body = strstr(connection->request, "\r\n\r\n");
    char *length = strcasestr(connection->request, "\ncontent-length:");
    if (!body || (long)strlen(body += 4) < (length ? atol(strchr(length, ':') + 1) : 0)) return;
    connection->received = 0;
    answer(socket, body, arrival(&message));
}

static void watch(int poller, int descriptor) {
    struct epoll_event event = {EPOLLIN, {.fd = descriptor}};
    require(descriptor < MOST_SOCKETS && !epoll_ctl(poller, EPOLL_CTL_ADD, descriptor, &event), "cannot watch");
}

// Accepted sockets inherit these options.
static int listen_on_loopback(void) {
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), on = 1;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    // Closing with a reset frees the client's port at once, or a million requests would run out of ports.
    struct linger reset = {1, 0};
    require(!setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) &&
                !setsockopt(listener, SOL_SOCKET, SO_TIMESTAMPNS, &on, sizeof on) &&
                !setsockopt(listener, SOL_SOCKET, SO_LINGER, &reset, sizeof reset) &&
                !bind(listener, (void *)&address, size) && !listen(listener, MOST_SOCKETS) &&
                !getsockname(listener, (void *)&address, &size),
            "cannot listen");
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    return listener;
}

static void accept_one(int poller, int listener) {
    int socket = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
    require(socket >= 0 || errno != EMFILE, "cannot accept");
    if (socket < 0) return;
    accepted++;
    watch(poller, socket);
    for (int64_t began = now(); now() - began < ACCEPT_NS;) {
    }
}

static double mean(double sum, double count) { return count ? sum / count : 0; }

static int compare(const void *left, const void *right) {
    int64_t difference = *(const int64_t *)left - *(const int64_t *)right;
    return (difference > 0) - (difference < 0);
}

// It interpolates between ranks, as the clients do.
static double p99(int64_t *values, long count) {
    if (count < 2) return count ? values[0] : 0;
    qsort(values, count, sizeof *values, compare);
    double rank = 0.99 * (count - 1);
    long below = rank;
    return values[below] + (values[below + 1] - values[below]) * (rank - below);
}

static void report(void) {
    double sum = 0;
    for (long index = 0; index < timed; index++) sum += true_ttft[index];
    printf("{\"true_mean_ms\":%.6f,\"true_p99_ms\":%.6f,\"connections\":%ld,", mean(sum, timed) / 1e6,
           p99(true_ttft, timed) / 1e6, (long)accepted);
    printf("\"streams\":%ld,\"most_in_flight\":%ld,\"dropped\":%ld,\"unstamped\":%ld,\"request_bytes\":%.1f,", streams,
           most_in_flight, dropped, unstamped, mean(request_bytes, streams));
    printf("\"first_late_ms\":%.6f,\"late_ms\":%.6f,\"most_late_ms\":%.6f}\n", mean(of_first.sum, of_first.count) / 1e6,
           mean(of_any.sum, of_any.count) / 1e6, of_any.most / 1e6);
}

int main(int argc, char **argv) {
    require(argc == 4, "usage: server FIRST_TOKEN_NS GAP_NS PROMPT_TOKENS");
    first_ns = atoll(argv[1]), gap_ns = atoll(argv[2]), prompt_tokens = atol(argv[3]);
    int poller = epoll_create1(0), timer = timerfd_create(CLOCK_MONOTONIC, 0), listener = listen_on_loopback();
    watch(poller, STDIN_FILENO), watch(poller, timer), watch(poller, listener);
    for (;;) {
        // Few of each in a turn, so that neither tokens nor requests wait long for the other.
        struct epoll_event events[16];
        for (int turn = 0; turn < 64 && queued && queue[0].due <= now(); turn++) {
            struct deadline deadline = take_earliest();
            if (deadline.generation == connections[deadline.socket].generation) send_tokens(deadline.socket);
        }
        int64_t wake = queued ? queue[0].due - SPIN_NS : 0;
        bool idle = !queued || wake > now();
        struct itimerspec alarm = {.it_value = {wake / 1000000000, wake % 1000000000}};
        if (idle) timerfd_settime(timer, TFD_TIMER_ABSTIME, &alarm, NULL);
        for (int count = epoll_wait(poller, events, 16, idle ? -1 : 0), index = 0; index < count; index++) {
            int ready = events[index].data.fd;
            if (ready == STDIN_FILENO) return report(), 0;
            if (ready == listener) {
                accept_one(poller, listener);
            } else if (ready != timer) {
                receive(ready);
            }
        }
    }
}
