blueprint:
  name: oddwatch notification
  description: >-
    Tells a phone once of each happening, with its picture and a "Harmless" button.
    The picture needs `send_snapshots = true` for the camera, and the button `commands = true`.
    Without them, the notification comes without that part.
  domain: automation
  homeassistant:
    min_version: 2024.10.0
  input:
    last_event:
      name: Camera
      description: The camera's "Last event" entity.
      selector:
        entity:
          filter:
            integration: mqtt
            domain: event
    notify_action:
      name: Phone
      description: The action that notifies your phone, or a group of phones, such as notify.mobile_app_pixel.
      selector:
        text:

mode: parallel
max: 20

triggers:
  - id: happening
    trigger: state
    entity_id: !input last_event
    not_from: unavailable
    not_to: [unavailable, unknown]
  - id: tap
    trigger: event
    event_type: mobile_app_notification_action
  - id: result
    trigger: mqtt
    topic: oddwatch/+/+/verdict/result
    qos: 1

# Home Assistant turns a template's result into a number or a list if it looks like one. So each that holds
# a name or an id also holds fixed words.
variables:
  last_event: !input last_event
  button: "oddwatch_harmless:{{ last_event }}:"
  topic: "oddwatch/{{ state_attr(last_event, 'device') }}/{{ state_attr(last_event, 'camera') }}/verdict"
  at_camera: "at {{ device_attr(last_event, 'name_by_user') or device_attr(last_event, 'name') }}"

actions:
  - choose:
      - conditions:
          - "{{ trigger.id == 'happening' and trigger.from_state is not none and trigger.to_state is not none }}"
          - "{{ trigger.to_state.state != trigger.from_state.state }}"
        sequence:
          - action: !input notify_action
            data:
              title: "Something odd {{ at_camera }}"
              message: >-
                {%- set event = trigger.to_state.attributes -%}
                {%- set reason = event.get('reason') or 'something unusual' -%}
                {{ reason[0] | upper }}{{ reason[1:] }}.
                {%- if event.get('objects') %} Seen: {{ event.objects | join(', ') }}.{% endif -%}
                {%- if event.get('zones') %} In: {{ event.zones | join(', ') }}.{% endif -%}
              # A high priority and no time to live get it past a sleeping Android phone.
              data: >-
                {%- set event = trigger.to_state.attributes -%}
                {%- set group = event.get('group', '') -%}
                {%- set images = device_entities(device_id(last_event)) | select('match', 'image[.]') | list -%}
                {%- set picture = {'image': '/api/image_proxy/' ~ images[0] ~ '?group=' ~ group | urlencode}
                    if images and event.get('snapshot') else {} -%}
                {%- set buttons = {'actions': [{'action': button ~ group, 'title': 'Harmless'}]}
                    if event.get('commands') else {} -%}
                {{ dict(tag='oddwatch-' ~ group, priority='high', ttl=0, **dict(picture, **buttons)) }}

      # The button carries its group, so it works on an old notification, and after a restart.
      - conditions:
          - "{{ trigger.id == 'tap' and (trigger.event.data.get('action') | lower).startswith(button) }}"
        sequence:
          - if: "{{ has_value(last_event) }}"
            then:
              - action: mqtt.publish
                data:
                  topic: "{{ topic }}/set"
                  qos: 1
                  payload: >-
                    {{ {'group': trigger.event.data.action[button | length:], 'verdict': 'harmless'} | to_json }}
            else:
              - action: !input notify_action
                data:
                  title: "Not marked harmless {{ at_camera }}"
                  message: oddwatch cannot be reached. Mark it on the web page, or with `oddwatch verdict`.

      - conditions:
          - "{{ trigger.id == 'result' and trigger.topic == topic ~ '/result' }}"
          - >-
            {{ trigger.payload_json is defined and trigger.payload_json is mapping
               and 'group' in trigger.payload_json and trigger.payload_json.get('verdict') == 'harmless'
               and trigger.payload_json.get('error') is string }}
        sequence:
          - action: !input notify_action
            data:
              title: "Not marked harmless {{ at_camera }}"
              message: "oddwatch says: {{ trigger.payload_json.error }}"
