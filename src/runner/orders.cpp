#include "runner/orders.hpp"

#include "base/document.hpp"
#include "base/hash.hpp"
#include "formats/embedded_credentials.hpp"
#include "formats/reader.hpp"
#include "runner/configuration.hpp"
#include "runner/pipeline_secrets.hpp"
#include "store/catalog.hpp"

namespace cogway::runner {
namespace {

void refuse_errors(const Findings& findings) {
  if (findings.has_errors()) bad_input("{}", findings.errors_text());
}

Submission submission_of(const Order& order, const Origin& origin) {
  Strings documents;
  for (const Json& document : order.documents) documents.push_back(dump(document, 1));
  return {.file = "the submitted pipeline",
          .settings = order.settings,
          .text = join(documents, "\n---\n"),
          .values = order.parameters,
          .folder = origin.folder,
          .earlier_options = origin.options,
          .secrets = order.secrets};
}

}  // namespace

Origin Origin::here(const Json& settings) {
  return {current_folder(),
          Json::array({{{"folder", current_folder()}, {"settings", without_secret_values(settings)}}})};
}

Storable make_storable(const formats::Source& source) {
  Findings findings;
  formats::Reading reading = formats::read_pipeline(source, findings, {.is_known = false});
  refuse_errors(findings);
  formats::Source storable{source.name, reading.secrets.empty() ? source.text : reading.storable_text};
  reading.secrets.merge(formats::take_embedded_credentials(storable));
  return {Document(source.name, storable.text, Scalars::PyYaml).roots(), std::move(reading.secrets)};
}

Json collect_variables(const store::Home& home, const Origin& origin) {
  const targets::Settings settings = load_settings(home, origin.folder, origin.options);
  Json values;
  for (const auto* sources : {&settings.variables, &settings.secrets}) {
    for (const auto& [name, source] : *sources) {
      if (source.kind != targets::ValueSource::Kind::Variable) continue;
      if (const auto value = source.read()) values[source.text] = *value;
    }
  }
  return values.is_null() ? Json() : Json{{hash_of(dump(origin)), values}};
}

store::Run enqueue(StateStore& state, const Order& order, const Origin& origin, store::Filing filing,
                   formats::BakedSecrets* secrets) {
  Observer nobody;
  Findings findings;
  Session session(state, submission_of(order, origin), nobody, findings);
  refuse_errors(findings);
  // From here on the experiment cannot be deleted or archived in between.
  state.database.begin();
  const store::Entry experiment = store::require_entry(state.database, store::kExperiment, filing.experiment);
  if (experiment.state == "ARCHIVED")
    bad_input("the experiment '{}' is archived. Unarchive it first", excerpt(experiment.title));
  session.enqueue(std::move(filing));
  if (secrets != nullptr) *secrets = session.get_secret_values();
  return session.run();
}

Trial try_order(StateStore& state, const Order& order, const Origin& origin, Findings* findings) {
  Observer nobody;
  Findings about_input;
  Session session(state, submission_of(order, origin), nobody, findings != nullptr ? *findings : about_input);
  if (findings != nullptr && session.is_ready()) session.check(Depth::Faults, *findings);
  refuse_errors(findings != nullptr ? *findings : about_input);
  const plan::Plan& plan = session.plan();
  return {plan.service, plan.service ? plan.root->graph.tasks.front().component->program.server_port : 0};
}

}  // namespace cogway::runner
