// Runs a command, and writes what its whole process tree used to a file as JSON.
//
// Usage: meter FILE COMMAND...
//
// A child's peak memory starts at its parent's, so the parent has to be smaller than Python.

#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static double seconds(struct timeval time) { return time.tv_sec + time.tv_usec / 1e6; }

int main(int argc, char **argv) {
    // The CPU time of orphans would be lost otherwise.
    if (argc < 3 || prctl(PR_SET_CHILD_SUBREAPER, 1)) return 125;
    double began = now(), ended = began;
    pid_t command = fork();
    if (command == 0) {
        execvp(argv[2], argv + 2);
        perror(argv[2]);
        _exit(127);
    }
    int code = 125, status;
    for (pid_t child; (child = wait(&status)) > 0;) {
        if (child != command) continue;
        ended = now();
        code = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
    struct rusage used;
    FILE *out = fopen(argv[1], "w");
    if (!out || getrusage(RUSAGE_CHILDREN, &used)) return 125;
    fprintf(out, "{\"wall_s\":%.6f,\"cpu_s\":%.6f,\"peak_mb\":%.3f}\n", ended - began,
            seconds(used.ru_utime) + seconds(used.ru_stime), used.ru_maxrss * 1024 / 1e6);
    return fclose(out) ? 125 : code;
}
