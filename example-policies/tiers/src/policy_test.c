#include <assert.h>
#include <stdio.h>

#include "trimtab_testing.h"

static const char SETTINGS[] =
    "{\"hysteresis\": 0.2, \"tiers\": [{\"from\": 0, \"replicas\": 1},"
    "{\"from\": 100, \"replicas\": 4}, {\"from\": 110, \"replicas\": 9}]}";

static uint32_t after(tt_test_scaler *scaler, double load) {
  tt_test_target *web = tt_test_add_target(scaler, "web");
  tt_test_set_metric(web, "ongoing_requests", load);
  assert(tt_test_tick(scaler) == NULL);
  return web->target.desired;
}

// The tiers are closer together than the hysteresis, which is when a table could flap.
static void no_steady_load_changes_the_count_twice(void) {
  for (uint32_t start = 0; start <= 12; start++) {
    for (int load = -5; load <= 130; load++) {
      tt_test_scaler *scaler = tt_test_new(&tt_exported_policy, SETTINGS);
      tt_test_set_replicas(tt_test_add_target(scaler, "web"), start);
      uint32_t count = after(scaler, load);
      assert(after(scaler, load) == count);
      assert(count >= (load >= 110 ? 9 : load >= 100 ? 4 : 1));
      assert(count <= (load >= 88 ? 9 : load >= 80 ? 4 : 1));
      tt_test_free_all();
    }
  }
}

int main(void) {
  no_steady_load_changes_the_count_twice();
  puts("ok");
}
