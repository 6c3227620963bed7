// Writes described structs as JSON, and their descriptions as a JSON Schema.
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "internal.h"

static void write_text(tt_buffer *out, const char *text) {
  if (!text) {
    tt_put_text(out, "null");
    return;
  }
  tt_put_text(out, "\"");
  for (const char *at = tt_as_utf8(text); *at; at++) {
    if ((unsigned char)*at < ' ') {
      tt_put_text(out, tt_format("\\u%04x", (unsigned)*at));
      continue;
    }
    if (*at == '"' || *at == '\\') tt_put_text(out, "\\");
    tt_put(out, at, 1);
  }
  tt_put_text(out, "\"");
}

static void write_integer(tt_buffer *out, long long value) {
  tt_put_text(out, tt_format("%lld", value));
}

static void write_double(tt_buffer *out, double value) {
  if (!isfinite(value)) {
    tt_put_text(out, "null");
  } else if (value == floor(value) && fabs(value) < 0x1p53) {
    write_integer(out, (long long)value);
  } else {
    // 17 digits always read back as the same number, but would show 0.1 as 0.10000000000000001.
    const char *text = tt_format("%.15g", value);
    double read = 0;
    tt_json_read(&tt_double, text, true, &read);
    tt_put_text(out, read == value ? text : tt_format("%.17g", value));
  }
}

static void write_key(tt_buffer *out, size_t index, const char *name) {
  tt_put_text(out, index ? "," : "");
  write_text(out, name);
  tt_put_text(out, ":");
}

static void write_value(tt_buffer *out, const tt_type *type, const void *value);

static void write_member(tt_buffer *out, const tt_field *field, const char *parent) {
  if (!field->is_list) {
    write_value(out, field->type, parent + field->offset);
    return;
  }
  tt_any_list list;
  memcpy(&list, parent + field->offset, sizeof list);
  tt_put_text(out, "[");
  for (size_t i = 0; i < list.count; i++) {
    tt_put_text(out, i ? "," : "");
    write_value(out, field->type, list.items + i * field->size);
  }
  tt_put_text(out, "]");
}

static void write_value(tt_buffer *out, const tt_type *type, const void *value) {
  if (type == &tt_bool) {
    tt_put_text(out, *(const bool *)value ? "true" : "false");
  } else if (type == &tt_int32) {
    write_integer(out, *(const int32_t *)value);
  } else if (type == &tt_uint32) {
    write_integer(out, *(const uint32_t *)value);
  } else if (type == &tt_int64) {
    write_integer(out, *(const int64_t *)value);
  } else if (type == &tt_double) {
    write_double(out, *(const double *)value);
  } else if (type == &tt_seconds) {
    write_double(out, (double)*(const tt_duration *)value / 1000);
  } else if (type == &tt_text) {
    write_text(out, *(const char *const *)value);
  } else {
    tt_put_text(out, "{");
    for (size_t i = 0; i < type->field_count; i++) {
      write_key(out, i, type->fields[i].name);
      write_member(out, &type->fields[i], value);
    }
    tt_put_text(out, "}");
  }
}

const char *tt_json_write(const tt_type *type, const void *value) {
  tt_buffer out = {0};
  write_value(&out, type, value);
  return out.items;
}

static const char *scalar_schema(const tt_type *type) {
  if (type == &tt_bool) return "\"type\":\"boolean\"";
  if (type == &tt_int32 || type == &tt_int64) return "\"type\":\"integer\"";
  if (type == &tt_uint32) return "\"type\":\"integer\",\"minimum\":0";
  if (type == &tt_double) return "\"type\":\"number\"";
  if (type == &tt_seconds) return "\"type\":\"number\",\"minimum\":0";
  return type == &tt_text ? "\"type\":\"string\"" : NULL;
}

// Deeper structs are described only as objects, since a type may hold a list of itself.
#define MAX_SCHEMA_DEPTH 6

// Without its braces, so that the caller can add keys.
static void write_schema(tt_buffer *out, const tt_type *type, int depth) {
  const char *scalar = scalar_schema(type);
  tt_put_text(out, scalar ? scalar : "\"type\":\"object\"");
  if (scalar || depth == MAX_SCHEMA_DEPTH) return;

  const char *defaults = tt_default(type);
  tt_put_text(out, ",\"additionalProperties\":false,\"properties\":{");
  for (size_t i = 0; i < type->field_count; i++) {
    const tt_field *field = &type->fields[i];
    write_key(out, i, field->name);
    tt_put_text(out, field->is_list ? "{\"type\":\"array\",\"items\":{" : "{");
    write_schema(out, field->type, depth + 1);
    tt_put_text(out, field->is_list ? "}" : "");
    if (field->description) {
      tt_put_text(out, ",\"description\":");
      write_text(out, field->description);
    }
    tt_buffer usual = {0};
    write_member(&usual, field, defaults);
    if (!field->required && strcmp(usual.items, "null") != 0) {
      tt_put_text(out, tt_format(",\"default\":%s", usual.items));
    }
    tt_put_text(out, "}");
  }
  tt_put_text(out, "},\"required\":[");
  for (size_t i = 0, written = 0; i < type->field_count; i++) {
    if (!type->fields[i].required) continue;
    tt_put_text(out, written++ ? "," : "");
    write_text(out, type->fields[i].name);
  }
  tt_put_text(out, "]");
}

const char *tt_json_schema(const tt_type *type, const char *example) {
  tt_buffer out = {0};
  tt_put_text(&out, "{");
  write_schema(&out, type, 0);
  tt_put_text(&out, example ? tt_format(",\"examples\":[%s]}", example) : "}");
  return out.items;
}
