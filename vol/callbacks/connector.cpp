// The connector's table of callbacks, each behind one barrier for exceptions.
#include <atomic>

#include "config/log.h"
#include "vol/callbacks/callbacks.h"
#include "vol/hdf5/atomic_driver.h"
#include "vol/hdf5/settings.h"
#include "vol/state/session.h"

namespace hcompress::vol {
namespace {

constexpr H5VL_class_value_t kConnectorValue = 467;

// Remembers which library each place that calls belongs to. Finding that out takes far longer than most calls do.
class Callers {
 public:
  const Hdf5& library_at(const void* address) {
    for (const Caller* caller = first_; caller != nullptr; caller = caller->next) {
      if (caller->address == address) return caller->library;
    }
    const Hdf5& library = Hdf5::containing(address);
    auto* added = new Caller{address, library, first_};
    while (!first_.compare_exchange_weak(added->next, added)) {
    }
    return library;
  }

 private:
  struct Caller {
    const void* address;
    const Hdf5& library;
    const Caller* next;
  };

  std::atomic<const Caller*> first_ = nullptr;
};

void report(const char* cause, bool is_bound) noexcept {
  config::log_warning(cause);
  if (is_bound) push_error(cause);
}

// None of our exceptions gets past this. The program's own go their way, as they do without the connector.
template <auto Callback>
struct Guarded;

template <typename Result, typename... Arguments, Result (*Callback)(Arguments...)>
struct Guarded<Callback> {
  static Result call(Arguments... arguments) {
    static Callers callers;
    std::optional<CalledBy> caller;
    try {
      caller.emplace(callers.library_at(__builtin_return_address(0)));
      return Callback(arguments...);
    } catch (const ProgramsException& exception) {
      std::rethrow_exception(exception.thrown);
    } catch (const std::exception& error) {
      report(error.what(), caller.has_value());
    }
    if constexpr (std::is_pointer_v<Result>) {
      return nullptr;
    } else {
      return -1;
    }
  }
};

template <auto Callback>
constexpr auto guarded = &Guarded<Callback>::call;

template <auto Table, auto Entry>
struct Forwarded;

template <auto Table, typename Class, typename Result, typename... Arguments, Result (*Class::*Entry)(Arguments...)>
struct Forwarded<Table, Entry> {
  static Result call(Arguments... arguments) {
    const auto native = h5().native().*Table.*Entry;
    if (native == nullptr) throw std::runtime_error("the native connector has no such operation");
    return calling_back([&] { return native(arguments...); });
  }
};

// For a callback that changes the file.
template <auto Callback>
struct Changing;

template <typename Result, typename... Arguments, Result (*Callback)(Arguments...)>
struct Changing<Callback> {
  static Result call(Arguments... arguments) {
    AtomicDriver::note_change();
    return Callback(arguments...);
  }
};

template <auto Callback>
constexpr auto changing = guarded<Changing<Callback>::call>;

// For a callback that may show the program a token, or tie something to one.
template <auto Callback>
struct Revealing;

template <typename Result, typename... Arguments, Result (*Callback)(Arguments...)>
struct Revealing<Callback> {
  static Result call(Arguments... arguments) {
    ++Session::current().revelations;
    return Callback(arguments...);
  }
};

template <auto Callback>
constexpr auto revealing = guarded<Revealing<Callback>::call>;

herr_t object_get(void* object, const H5VL_loc_params_t* location, H5VL_object_get_args_t* arguments, hid_t transfer,
                  void** request) {
  if (arguments->op_type == H5VL_OBJECT_GET_INFO) ++Session::current().revelations;
  return h5().native().object_cls.get(object, location, arguments, transfer, request);
}

herr_t attribute_specific(void* object, const H5VL_loc_params_t* location, H5VL_attr_specific_args_t* arguments,
                          hid_t transfer, void** request) {
  if (arguments->op_type != H5VL_ATTR_EXISTS && arguments->op_type != H5VL_ATTR_ITER) AtomicDriver::note_change();
  return calling_back([&] { return h5().native().attr_cls.specific(object, location, arguments, transfer, request); });
}

herr_t get_class(void* object, H5VL_get_conn_lvl_t level, const H5VL_class_t** found);

herr_t get_capabilities(const void* /*settings*/, uint64_t* flags) {
  return h5().native().introspect_cls.get_cap_flags(nullptr, flags);
}

// Binding to the caller is the check that it can be served.
herr_t initialize(hid_t /*properties*/) { return 0; }

constexpr H5VL_class_t make_class() {
  H5VL_class_t table{};
  table.version = H5VL_VERSION;
  table.value = kConnectorValue;
  table.name = "hcompress";
  table.conn_version = 1;
  table.initialize = guarded<initialize>;
  table.info_cls = {sizeof(char),        copy_settings, compare_settings, free_settings, guarded<settings_to_string>,
                    settings_from_string};

#define FORWARD(barrier, group, entry) \
  table.group.entry = barrier<Forwarded<&H5VL_class_t::group, &decltype(table.group)::entry>::call>
  FORWARD(changing, attr_cls, create);
  FORWARD(guarded, attr_cls, open);
  FORWARD(guarded, attr_cls, read);
  FORWARD(changing, attr_cls, write);
  FORWARD(guarded, attr_cls, get);
  FORWARD(guarded, attr_cls, optional);
  FORWARD(guarded, attr_cls, close);
  FORWARD(changing, datatype_cls, commit);
  FORWARD(guarded, datatype_cls, open);
  FORWARD(guarded, datatype_cls, get);
  FORWARD(guarded, datatype_cls, specific);
  FORWARD(guarded, datatype_cls, close);
  FORWARD(guarded, group_cls, open);
  FORWARD(guarded, group_cls, get);
  FORWARD(revealing, group_cls, optional);
  FORWARD(changing, link_cls, create);
  FORWARD(changing, link_cls, copy);
  FORWARD(changing, link_cls, move);
  FORWARD(revealing, link_cls, get);
  FORWARD(revealing, object_cls, optional);
  FORWARD(guarded, introspect_cls, opt_query);
  FORWARD(guarded, blob_cls, put);
  FORWARD(guarded, blob_cls, get);
  FORWARD(guarded, blob_cls, specific);
  FORWARD(guarded, token_cls, cmp);
  FORWARD(guarded, token_cls, to_str);
  FORWARD(guarded, token_cls, from_str);
#undef FORWARD

  table.dataset_cls = {changing<dataset_create>,  guarded<dataset_open>, guarded<dataset_read>,
                       changing<dataset_write>,   guarded<dataset_get>,  guarded<dataset_specific>,
                       guarded<dataset_optional>, guarded<dataset_close>};
  table.attr_cls.specific = guarded<attribute_specific>;
  table.file_cls.create = guarded<file_create>;
  table.file_cls.open = guarded<file_open>;
  table.file_cls.get = guarded<file_get>;
  table.file_cls.specific = guarded<file_specific>;
  table.file_cls.optional = guarded<file_optional>;
  table.file_cls.close = guarded<file_close>;
  table.group_cls.create = changing<group_create>;
  table.group_cls.specific = guarded<group_specific>;
  table.group_cls.close = guarded<group_close>;
  table.link_cls.specific = guarded<link_specific>;
  table.object_cls.open = guarded<object_open>;
  table.object_cls.copy = changing<object_copy>;
  table.object_cls.get = guarded<object_get>;
  table.object_cls.specific = revealing<object_specific>;
  table.introspect_cls.get_conn_cls = guarded<get_class>;
  table.introspect_cls.get_cap_flags = guarded<get_capabilities>;
  return table;
}

constexpr H5VL_class_t kClass = make_class();

herr_t get_class(void* /*object*/, H5VL_get_conn_lvl_t level, const H5VL_class_t** found) {
  *found = level == H5VL_GET_CONN_LVL_CURR ? &kClass : &h5().native();
  return 0;
}

}  // namespace
}  // namespace hcompress::vol

extern "C" const void* hcompress_connector_class() { return &hcompress::vol::kClass; }
