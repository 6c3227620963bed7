// Lists, text, logs and panics.
#include <stdio.h>
#include <string.h>

#include "internal.h"

void *tt_copy(const void *value, size_t size) { return memcpy(tt_alloc(1, size), value, size); }

void *tt_grow(const void *items, size_t count, size_t *capacity, size_t size) {
  // A list that was written as a literal has items, but no capacity.
  if (count < *capacity) {
    memset((char *)items + count * size, 0, size);
    return (void *)items;
  }
  *capacity = count < 4 ? 8 : count * 2;
  void *grown = tt_alloc(*capacity, size);
  return count ? memcpy(grown, items, count * size) : grown;
}

void tt_put(tt_buffer *buffer, const char *bytes, size_t count) {
  if (buffer->count + count >= buffer->capacity) {
    buffer->capacity = (buffer->count + count) * 2 + 32;
    char *grown = tt_alloc(buffer->capacity, 1);
    buffer->items = buffer->count ? memcpy(grown, buffer->items, buffer->count) : grown;
  }
  memcpy(buffer->items + buffer->count, bytes, count);
  buffer->count += count;
  buffer->items[buffer->count] = '\0';
}

void tt_put_text(tt_buffer *buffer, const char *text) { tt_put(buffer, text, strlen(text)); }

char *tt_vformat(const char *format, va_list arguments) {
  // Formatting costs much fuel, so do it twice only for a long text.
  char small[256];
  va_list again;
  va_copy(again, arguments);
  int length = vsnprintf(small, sizeof small, format, arguments);
  if (length < 0) tt_host_abort("a printf format or its arguments are not valid");
  size_t size = (size_t)length + 1;
  char *text = size <= sizeof small ? tt_copy(small, size) : tt_alloc(size, 1);
  if (size > sizeof small) vsnprintf(text, size, format, again);
  va_end(again);
  return text;
}

char *tt_format(const char *format, ...) {
  char *text;
  TT_FORMAT_INTO(text, format);
  return text;
}

void tt_log(const char *format, ...) {
  char *line;
  TT_FORMAT_INTO(line, format);
  tt_host_log(line);
}

void tt_panic_at(const char *file, int line, const char *format, ...) {
  char *message;
  TT_FORMAT_INTO(message, format);
  tt_host_abort(tt_format("panicked at %s:%d: %s", file, line, message));
}

// The bytes in the character at `at`, or 0 if it is not valid.
static size_t character_length(const unsigned char *at) {
  static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  if (*at < 0x80) return 1;
  if (*at < 0xc0 || *at >= 0xf8) return 0;
  size_t length = *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4;
  uint32_t code = *at & (0x7fU >> length);
  for (size_t i = 1; i < length; i++) {
    if ((at[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (at[i] & 0x3fU);
  }
  bool is_surrogate = code >= 0xd800 && code < 0xe000;
  return code < least[length] || code > 0x10ffff || is_surrogate ? 0 : length;
}

const char *tt_as_utf8(const char *text) {
  char *copy = NULL;
  for (size_t at = 0; text[at];) {
    size_t length = character_length((const unsigned char *)text + at);
    if (length == 0) {
      if (!copy) copy = tt_copy(text, strlen(text) + 1);
      copy[at++] = '?';
    }
    at += length;
  }
  return copy ? copy : text;
}
