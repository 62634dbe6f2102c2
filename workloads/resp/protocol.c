/* Turns received bytes into replies. Knows GET, SET and PING, and nothing about sockets. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "resp.h"

enum {
    MAX_WORDS = 16,
    MAX_WORD_BYTES = 16 << 20,
    MAX_UNSENT_BYTES = 256 << 20,
    MAX_DIGITS = 9
};

enum parse {
    PARSED,
    INCOMPLETE,
    MALFORMED
};

/* Reads a line such as "$12\r\n" and moves the cursor past it. */
static enum parse parse_length(const char **cursor, const char *end, char marker, size_t *length)
{
    const char *at = *cursor;
    if (at == end)
        return INCOMPLETE;
    if (*at++ != marker)
        return MALFORMED;

    const char *digits = at;
    for (*length = 0; at < end && *at >= '0' && *at <= '9'; at++) {
        if (at - digits == MAX_DIGITS)
            return MALFORMED;
        *length = *length * 10 + (size_t)(*at - '0');
    }
    if (end - at < 2)
        return INCOMPLETE;
    if (at == digits || memcmp(at, "\r\n", 2))
        return MALFORMED;
    *cursor = at + 2;
    return PARSED;
}

static enum parse parse_command(const char **cursor, const char *end, struct slice *words,
                                size_t *count)
{
    const char *at = *cursor;
    enum parse status = parse_length(&at, end, '*', count);
    if (status != PARSED)
        return status;
    if (*count == 0 || *count > MAX_WORDS)
        return MALFORMED;

    for (size_t i = 0; i < *count; i++) {
        size_t length;
        status = parse_length(&at, end, '$', &length);
        if (status != PARSED)
            return status;
        if (length > MAX_WORD_BYTES)
            return MALFORMED;
        if ((size_t)(end - at) < length + 2)
            return INCOMPLETE;
        words[i] = (struct slice){at, length};
        at += length + 2;
    }
    *cursor = at;
    return PARSED;
}

static bool is(struct slice word, const char *name)
{
    return word.length == strlen(name) && !strncasecmp(word.data, name, word.length);
}

static void reply(struct buffer *output, const char *text)
{
    buffer_append(output, text, strlen(text));
}

static void execute(struct buffer *output, const struct slice *words, size_t count)
{
    if (count == 2 && is(words[0], "GET")) {
        struct slice value;
        char header[32] = "$-1";
        bool found = store_get(words[1], &value);
        if (found)
            snprintf(header, sizeof(header), "$%zu\r\n", value.length);
        reply(output, header);
        if (found)
            buffer_append(output, value.data, value.length);
        reply(output, "\r\n");
    } else if (count == 3 && is(words[0], "SET")) {
        store_set(words[1], words[2]);
        reply(output, "+OK\r\n");
    } else if (count == 1 && is(words[0], "PING")) {
        reply(output, "+PONG\r\n");
    } else {
        reply(output, "-ERR unknown command\r\n");
    }
}

/* Executes every whole command, and returns how many bytes they took. */
static size_t execute_all(struct session *session, const char *data, size_t length)
{
    const char *cursor = data;
    while (!session->finished) {
        struct slice words[MAX_WORDS];
        size_t count;
        enum parse status = parse_command(&cursor, data + length, words, &count);
        if (status == INCOMPLETE)
            break;
        if (status == PARSED && buffer_length(&session->output) < MAX_UNSENT_BYTES) {
            execute(&session->output, words, count);
        } else {
            reply(&session->output, status == PARSED ? "-ERR too many unread replies\r\n"
                                                     : "-ERR protocol error\r\n");
            session->finished = true;
        }
    }
    return (size_t)(cursor - data);
}

void session_receive(struct session *session, const char *data, size_t length)
{
    pay_planted_cost();
    if (!session->planted)
        session->planted = planted_memory();
    struct buffer *input = &session->input;
    if (session->finished)
        return;
    if (buffer_length(input)) {
        buffer_append(input, data, length);
        buffer_consume(input,
                       execute_all(session, input->data + input->start, buffer_length(input)));
    } else {
        /* The usual case: parse in the event loop's buffer, and copy only a partial command. */
        size_t used = execute_all(session, data, length);
        buffer_append(input, data + used, length - used);
    }
}

void session_free(struct session *session)
{
    free(session->input.data);
    free(session->output.data);
    free(session->planted);
}
