/* A USB camera for the tests, loaded with LD_PRELOAD.
 *
 * The file $CAMERA stands for the device, and its mode is "$CAMERA_FORMAT" at 128x96 and 20 frames a second.
 * Its bytes are the one frame that it sends. Each capture stalls after $CAMERA_FRAMES frames.
 * Like the uvcvideo driver, it goes back to its default rate when a format is set, and ends a blocked read
 * when capture is stopped. What happens is written to $CAMERA_LOG.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BUFFERS = 8, BUFFER_BYTES = 1 << 16, DEFAULT_FPS = 30 };

static unsigned format, width = 128, height = 96, fps = 20;
static void *buffers[BUFFERS];
static _Atomic int queued[BUFFERS], capturing, sent;
static long clock_us;

static void note(const char *pattern, ...) {
    FILE *log = fopen(getenv("CAMERA_LOG"), "a");
    va_list values;
    va_start(values, pattern);
    vfprintf(log, pattern, values);
    va_end(values);
    fclose(log);
}

static int is_camera(int fd) {
    struct stat given, camera;
    return !fstat(fd, &given) && !stat(getenv("CAMERA"), &camera) && given.st_ino == camera.st_ino &&
           given.st_dev == camera.st_dev;
}

static int fail(int number) {
    errno = number;
    return -1;
}

static int next_frame(int fd, struct v4l2_buffer *buffer) {
    int last = atoi(getenv("CAMERA_FRAMES"));
    do {
        usleep(10000);
        if (!capturing) return fail(EINVAL);
    } while (sent >= last);
    for (int index = 0; index < BUFFERS; index++) {
        if (!queued[index]) continue;
        queued[index] = 0;
        clock_us += 1000000 / fps;
        buffer->index = index;
        buffer->bytesused = pread(fd, buffers[index], BUFFER_BYTES, 0);
        /* The frame before a stall is a spoiled one, as when a cable works loose. */
        buffer->flags = ++sent == last ? V4L2_BUF_FLAG_ERROR : 0;
        buffer->timestamp = (struct timeval){clock_us / 1000000, clock_us % 1000000};
        return 0;
    }
    note("starved\n");
    return fail(EIO);
}

int ioctl(int fd, unsigned long request, void *argument) {
    if (!is_camera(fd)) return ((int (*)(int, unsigned long, void *))dlsym(RTLD_NEXT, "ioctl"))(fd, request, argument);
    if (!format) memcpy(&format, getenv("CAMERA_FORMAT"), 4);
    struct v4l2_pix_format *picture = &((struct v4l2_format *)argument)->fmt.pix;
    struct v4l2_captureparm *rate = &((struct v4l2_streamparm *)argument)->parm.capture;
    struct v4l2_buffer *buffer = argument;
    switch ((unsigned)request) {
    case VIDIOC_QUERYCAP:
        ((struct v4l2_capability *)argument)->capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING;
        return 0;
    case VIDIOC_G_INPUT:
        *(int *)argument = 0;
        return 0;
    case VIDIOC_ENUMINPUT:
        return 0;
    case VIDIOC_S_FMT:
        format = picture->pixelformat, width = picture->width, height = picture->height, fps = DEFAULT_FPS;
        /* fall through */
    case VIDIOC_G_FMT:
        *picture = (struct v4l2_pix_format){width, height, format, V4L2_FIELD_NONE};
        return 0;
    case VIDIOC_S_PARM:
        fps = rate->timeperframe.denominator / rate->timeperframe.numerator;
        /* fall through */
    case VIDIOC_G_PARM:
        rate->capability = V4L2_CAP_TIMEPERFRAME;
        rate->timeperframe = (struct v4l2_fract){1, fps};
        return 0;
    case VIDIOC_REQBUFS:
        ((struct v4l2_requestbuffers *)argument)->count = BUFFERS;
        return 0;
    case VIDIOC_QUERYBUF:
        buffer->length = BUFFER_BYTES;
        buffer->m.offset = buffer->index * BUFFER_BYTES;
        return 0;
    case VIDIOC_QBUF:
        queued[buffer->index] = 1;
        return 0;
    case VIDIOC_DQBUF:
        return next_frame(fd, buffer);
    case VIDIOC_STREAMON:
        note("start %.4s %ux%u %u\n", (char *)&format, width, height, fps);
        capturing = 1, sent = 0;
        return 0;
    case VIDIOC_STREAMOFF:
        capturing = 0;
        return 0;
    }
    return fail(ENOTTY);
}

void *mmap64(void *at, size_t size, int access, int flags, int fd, off64_t offset) {
    void *(*real)(void *, size_t, int, int, int, off64_t) = dlsym(RTLD_NEXT, "mmap64");
    if (fd < 0 || !is_camera(fd)) return real(at, size, access, flags, fd, offset);
    return buffers[offset / BUFFER_BYTES] = real(0, size, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* A buffer's address is never used again, so whatever still reads it is sure to crash. */
int munmap(void *at, size_t size) {
    for (int index = 0; index < BUFFERS; index++) {
        if (at != buffers[index]) continue;
        if (!queued[index]) note("still lent\n");
        buffers[index] = 0;
        return mprotect(at, size, PROT_NONE);
    }
    return ((int (*)(void *, size_t))dlsym(RTLD_NEXT, "munmap"))(at, size);
}
