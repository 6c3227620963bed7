// Reads JSON straight into the structs that tt_types describe.
#include <errno.h>
#include <math.h>
#include <string.h>

#include "internal.h"

// Scalars are told apart by their addresses. Any other type is a struct.
const tt_type tt_bool = {.size = sizeof(bool)};
const tt_type tt_int32 = {.size = sizeof(int32_t)};
const tt_type tt_uint32 = {.size = sizeof(uint32_t)};
const tt_type tt_int64 = {.size = sizeof(int64_t)};
const tt_type tt_double = {.size = sizeof(double)};
const tt_type tt_text = {.size = sizeof(const char *)};
const tt_type tt_seconds = {.size = sizeof(tt_duration)};

#define DIGITS "0123456789"
#define MAX_SECONDS 9e15
// A double holds every whole number with this many digits.
#define EXACT_DIGITS 15

typedef struct {
  const char *at;
  bool is_state;
  const char *error;
  const char *path;  // To the error, such as ".tiers[1].from". It is built on the way out.
} Reader;

static void set_default(const tt_type *type, char *value) {
  if (type->defaults) memcpy(value, type->defaults, type->size);
  for (size_t i = 0; i < type->field_count; i++) {
    const tt_field *field = &type->fields[i];
    if (field->size != field->type->size) {
      tt_host_abort(tt_format("the member `%s` is not of the type in its tt_field", field->name));
    }
    if (!type->defaults && !field->is_list) set_default(field->type, value + field->offset);
  }
}

void *tt_default(const tt_type *type) {
  char *value = tt_alloc(1, type->size);
  set_default(type, value);
  return value;
}

static bool fail(Reader *reader, const char *error) {
  reader->error = error;
  return false;
}

static void skip_space(Reader *reader) {
  while (*reader->at == ' ' || *reader->at == '\n' || *reader->at == '\t' || *reader->at == '\r') {
    reader->at++;
  }
}

static bool take(Reader *reader, const char *token) {
  skip_space(reader);
  const char *at = reader->at;
  for (; *token; token++, at++) {
    if (*at != *token) return false;
  }
  reader->at = at;
  return true;
}

static bool read_hex(Reader *reader, uint32_t *code) {
  char digits[5] = {0};
  if (strspn(reader->at, DIGITS "abcdefABCDEF") < 4) return false;
  *code = (uint32_t)strtoul(memcpy(digits, reader->at, 4), NULL, 16);
  reader->at += 4;
  return true;
}

// What follows "\u".
static bool read_character(Reader *reader, tt_buffer *text) {
  static const unsigned char first_bits[] = {0, 0, 0xc0, 0xe0, 0xf0};
  uint32_t code, low;
  if (!read_hex(reader, &code) || code == 0 || (code & 0xfc00) == 0xdc00) return false;
  if ((code & 0xfc00) == 0xd800) {
    if (strncmp(reader->at, "\\u", 2) != 0) return false;
    reader->at += 2;
    if (!read_hex(reader, &low) || (low & 0xfc00) != 0xdc00) return false;
    code = 0x10000 + ((code & 0x3ff) << 10 | (low & 0x3ff));
  }
  size_t length = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
  char bytes[4];
  for (size_t i = length - 1; i > 0; i--, code >>= 6) bytes[i] = (char)(0x80 | (code & 0x3f));
  bytes[0] = (char)(first_bits[length] | code);
  tt_put(text, bytes, length);
  return true;
}

static bool read_text(Reader *reader, const char **value) {
  static const char escapes[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
  if (!take(reader, "\"")) return fail(reader, "must be text");
  for (tt_buffer text = {0};;) {
    size_t plain = strcspn(reader->at, "\"\\");
    tt_put(&text, reader->at, plain);
    reader->at += plain;
    if (!*reader->at) break;
    if (*reader->at++ == '"') {
      *value = text.items;
      return true;
    }
    if (!*reader->at) break;
    char letter = *reader->at++;
    const char *escape = strchr(escapes, letter);
    if (escape) {
      tt_put(&text, &meanings[escape - escapes], 1);
    } else if (letter != 'u' || !read_character(reader, &text)) {
      return fail(reader, "has a character that a C string cannot hold");
    }
  }
  return fail(reader, "is not JSON");
}

static bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

static bool read_double(Reader *reader, double *value) {
  double sign = take(reader, "-") ? -1 : 1, digits = 0, scale = 1;
  const char *at = reader->at;
  if (!is_digit(*at)) return fail(reader, "must be a number");
  for (; is_digit(*at); at++) digits = digits * 10 + (*at - '0');
  if (*at == '.') {
    for (at++; is_digit(*at); at++, scale *= 10) digits = digits * 10 + (*at - '0');
  }
  // strtod costs thousands of fuel, and the quotient of two exact numbers is as well rounded.
  if (at - reader->at <= EXACT_DIGITS && *at != 'e' && *at != 'E') {
    *value = sign * digits / scale;
    reader->at = at;
    return true;
  }
  char *end;
  *value = sign * strtod(reader->at, &end);
  reader->at = end;
  return isfinite(*value) || fail(reader, "is too large");
}

static bool read_integer(Reader *reader, int64_t least, int64_t most, int64_t *value) {
  const char *start = reader->at;
  double number;
  bool valid = read_double(reader, &number) && number == floor(number);
  if (valid && fabs(number) < 0x1p53) {
    *value = (int64_t)number;
  } else if (valid) {
    char *end;
    errno = 0;
    *value = strtoll(start, &end, 10);
    valid = errno == 0 && end == reader->at;
  }
  if (valid && *value >= least && *value <= most) return true;
  return fail(reader, tt_format("must be a whole number, from %lld to %lld", (long long)least,
                                (long long)most));
}

static bool read_seconds(Reader *reader, tt_duration *value) {
  double seconds;
  if (!read_double(reader, &seconds) || seconds < 0 || seconds > MAX_SECONDS) {
    return fail(reader, "must be a number of seconds, from 0 to 9e15");
  }
  *value = llround(seconds * 1000);
  return true;
}

static bool read_value(Reader *reader, const tt_type *type, void *value);

static bool read_list(Reader *reader, const tt_type *type, void *value) {
  if (!take(reader, "[")) return fail(reader, "must be a list");
  tt_any_list list = {0};
  for (; !take(reader, "]"); list.count++) {
    if (list.count > 0 && !take(reader, ",")) return fail(reader, "is not JSON");
    list.items = tt_grow(list.items, list.count, &list.capacity, type->size);
    char *item = list.items + list.count * type->size;
    set_default(type, item);
    if (!read_value(reader, type, item)) {
      reader->path = tt_format("[%zu]%s", list.count, reader->path);
      return false;
    }
  }
  memcpy(value, &list, sizeof list);
  return true;
}

static const char *unknown_field(const tt_type *type, const char *name) {
  tt_buffer known = {0};
  tt_put_text(&known, type->field_count ? "there are: " : "there are none");
  for (size_t i = 0; i < type->field_count; i++) {
    tt_put_text(&known, i ? ", " : "");
    tt_put_text(&known, type->fields[i].name);
  }
  return tt_format("unknown field `%s`; %s", name, known.items);
}

static bool read_struct(Reader *reader, const tt_type *type, char *value) {
  if (!take(reader, "{")) return fail(reader, "must be an object");
  bool *given = tt_alloc(type->field_count + 1, sizeof *given);
  for (bool first = true; !take(reader, "}"); first = false) {
    const char *name;
    if (!(first || take(reader, ",")) || !read_text(reader, &name) || !take(reader, ":")) {
      return fail(reader, "is not JSON");
    }
    size_t index = 0;
    while (index < type->field_count && strcmp(type->fields[index].name, name) != 0) index++;
    if (index == type->field_count) return fail(reader, unknown_field(type, name));
    const tt_field *field = &type->fields[index];
    given[index] = true;
    if (!(field->is_list ? read_list : read_value)(reader, field->type, value + field->offset)) {
      reader->path = tt_format(".%s%s", name, reader->path);
      return false;
    }
  }
  for (size_t i = 0; i < type->field_count; i++) {
    if (type->fields[i].required && !given[i]) {
      return fail(reader, tt_format("missing field `%s`", type->fields[i].name));
    }
  }
  return true;
}

static bool read_value(Reader *reader, const tt_type *type, void *value) {
  int64_t integer;
  if (type == &tt_double) return read_double(reader, value);
  if (type == &tt_seconds) return read_seconds(reader, value);
  if (type == &tt_int64) return read_integer(reader, INT64_MIN, INT64_MAX, value);
  if (type == &tt_int32) {
    if (!read_integer(reader, INT32_MIN, INT32_MAX, &integer)) return false;
    *(int32_t *)value = (int32_t)integer;
  } else if (type == &tt_uint32) {
    if (!read_integer(reader, 0, UINT32_MAX, &integer)) return false;
    *(uint32_t *)value = (uint32_t)integer;
  } else if (type == &tt_bool) {
    *(bool *)value = take(reader, "true");
    return *(bool *)value || take(reader, "false") || fail(reader, "must be true or false");
  } else if (type == &tt_text) {
    *(const char **)value = NULL;
    return (reader->is_state && take(reader, "null")) || read_text(reader, value);
  } else {
    return read_struct(reader, type, value);
  }
  return true;
}

const char *tt_json_read(const tt_type *type, const char *json, bool is_state, void *value) {
  Reader reader = {.at = json, .is_state = is_state, .path = ""};
  if (read_value(&reader, type, value)) {
    skip_space(&reader);
    return *reader.at ? "is not JSON" : NULL;
  }
  return *reader.path ? tt_format("%s: %s", reader.path + 1, reader.error) : reader.error;
}
